// pgexact_prewarm, pgexact_evict and the functions behind pgexact_resident and pgexact_recall.
#include "extension/functions/open_index.h"
#include "extension/index/search/resident_index.h"
#include "extension/offload/worker_link.h"
#include "extension/pg/result_set.h"

extern "C" {
#include <utils/timestamp.h>
}

namespace pgexact::index {
namespace {

// Ignores a worker that does not answer: no search would use its resident indexes.
template <class Use>
void if_worker_answers(Use&& use) {
  try {
    use(WorkerLink(worker_info()).client());
  } catch (const ipc::ConnectionError&) {
    return;
  }
}

uint64_t prewarm(Relation index) {
  require_readable(index, "prewarm");
  if (RelationUsesLocalBuffers(index)) {
    throw SqlError{ERRCODE_FEATURE_NOT_SUPPORTED, "cannot prewarm a temporary index"};
  }
  const IndexReader reader(index);
  try {
    const WorkerLink link(await_worker());
    if (reader.change() == 0) return 0;
    for (const size_t dims : reader.lengths())
      scan_resident(link.client(), reader, *make_codec(reader.codec(dims)), {},
                    Urgency::evict_and_wait);
  } catch (const ipc::ConnectionError& error) {
    throw_worker_unusable(error.what());
  }
  return reader.rows();
}

}  // namespace

PGEXACT_FUNCTION(prewarm) {
  uint64_t rows = 0;
  for_each_owned_index(PG_GETARG_OID(0), [&](Relation index) { rows += prewarm(index); });
  return *bigint_column(rows);
}

PGEXACT_FUNCTION(evict) {
  uint64_t evicted = 0;
  for_each_owned_index(PG_GETARG_OID(0), [&](Relation index) {
    if_worker_answers([&](ipc::Client& client) {
      evicted += client.call(ipc::EvictIndex{MyDatabaseId, RelationGetRelid(index)}).count;
    });
  });
  return BoolGetDatum(evicted > 0);
}

PGEXACT_FUNCTION(resident_indexes) {
  ResultSet result(fcinfo);
  if_worker_answers([&](ipc::Client& client) {
    const ipc::Reply reply = client.call(ipc::ListIndexes{this_database()});
    const TimestampTz now = GetCurrentTimestamp();
    for (const auto& status : client.shared_area().output().take<ipc::IndexStatus>(reply.count)) {
      const ShortCodeCounts& counts = status.short_codes;
      result.add(
          {ObjectIdGetDatum(status.index), bigint_column(status.rows), bigint_column(status.bytes),
           TimestampTzGetDatum(now - static_cast<int64>(status.idle_seconds * USECS_PER_SEC)),
           Int32GetDatum(static_cast<int32>(status.device)), bigint_column(status.scans),
           bigint_column(status.passes), bigint_column(status.short_code_bytes),
           counts.screened > 0 ? Column(Float8GetDatum(counts.share())) : Column(),
           Int32GetDatum(static_cast<int32>(status.devices)), bigint_column(status.host_bytes),
           bigint_column(status.spilled_bytes)});
    }
  });
  return 0;
}

PGEXACT_FUNCTION(recall_rows) {
  ResultSet result(fcinfo);
  if_worker_answers([&](ipc::Client& client) {
    const ipc::Reply reply = client.call(ipc::ListRecall{this_database()});
    const auto mean = [](double sum, uint64_t count) {
      return count > 0 ? Column(Float8GetDatum(sum / static_cast<double>(count))) : Column();
    };
    for (const auto& status : client.shared_area().output().take<ipc::RecallStatus>(reply.count)) {
      result.add({ObjectIdGetDatum(static_cast<Oid>(status.index)), Float8GetDatum(status.target),
                  bigint_column(status.searches), bigint_column(status.audited),
                  mean(status.measured, status.audited), mean(status.visited, status.searches)});
    }
  });
  return 0;
}

// The first release's script names this symbol, and PostgreSQL looks it up whenever it creates the
// function, as in an install or pg_upgrade.
PGEXACT_FUNCTION(resident_rows) { throw_outdated_catalog(); }

}  // namespace pgexact::index
