#include "extension/monitor/index_health.h"

#include <cmath>
#include <set>

#include "extension/index/search/resident_index.h"
#include "extension/index/storage/index_reader.h"
#include "extension/index/storage/usage.h"
#include "extension/monitor/rival_indexes.h"
#include "extension/pg/result_set.h"

extern "C" {
#include <access/heapam.h>
#include <access/relation.h>
#include <catalog/pg_class.h>
#include <commands/defrem.h>
#include <storage/lmgr.h>
}

namespace pgexact {
namespace {

struct Contents {
  uint32_t version;
  uint64_t rows;
  uint64_t slots;
  uint64_t scanned_slots;
  double free_share;
};

enum class Sampling { none, free_share };

List* exact_indexes() {
  const Oid method = get_index_am_oid("exact", true);
  List* found = NIL;
  Relation classes = table_open(RelationRelationId, AccessShareLock);
  TableScanDesc scan = table_beginscan_catalog(classes, 0, nullptr);
  while (HeapTuple tuple = heap_getnext(scan, ForwardScanDirection)) {
    const auto* row = as<FormData_pg_class>(GETSTRUCT(tuple));
    if (row->relkind == RELKIND_INDEX && row->relam == method) found = lappend_oid(found, row->oid);
  }
  table_endscan(scan);
  table_close(classes, AccessShareLock);
  return found;
}

Contents contents_of(const index::IndexReader& reader, Sampling sampling) {
  Contents contents{reader.version(), reader.rows(), reader.slots(), 0, 0};
  for (const index::Segment& segment : reader.segments())
    contents.scanned_slots += segment.slots.count;
  try {
    if (sampling == Sampling::free_share) contents.free_share = reader.free_share();
  } catch (const index::DamagedPage&) {
    contents.free_share = 0;  // searches and pgexact_verify report the damage
  }
  return contents;
}

// It waits for no lock, and keeps none: there may be more indexes than the lock table holds.
std::optional<Contents> contents_of(Oid id, Sampling sampling) {
  if (!pg([&] { return ConditionalLockRelationOid(id, AccessShareLock); })) return {};
  std::optional<Contents> contents;
  if (Relation relation = pg([&] { return try_relation_open(id, NoLock); })) {
    if (index::is_readable(relation)) {
      if (const auto reader = index::IndexReader::if_sound(relation))
        contents = contents_of(*reader, sampling);
    }
    pg([&] { relation_close(relation, NoLock); });
  }
  pg([&] { UnlockRelationOid(id, AccessShareLock); });
  return contents;
}

template <class Use>
void for_each_index(Sampling sampling, Use&& use) {
  const List* indexes = pg(exact_indexes);
  for (int i = 0; i < list_length(indexes); ++i) {
    check_interrupts();
    const Oid id = list_nth_oid(indexes, i);
    use(id, contents_of(id, sampling), pg([&] { return index::usage_of(id); }));
  }
}

std::string name_of_index(Oid id) {
  return pg([&] { return DatumGetCString(DirectFunctionCall1(regclassout, id)); });
}

ipc::Check warning_about(RivalIndex rival) {
  const std::string unused = name_of_index(rival.approximate);
  const std::string exact = name_of_index(rival.exact);
  return {"index", ipc::Verdict::warning,
          unused + ": it is unused, because the exact index " + exact + " gets its searches",
          "Drop " + unused + ", or drop " + exact + " if you want approximate results."};
}

ipc::Check warning_about(const ipc::IndexStatus& spilled) {
  return {"index", ipc::Verdict::warning,
          name_of_index(spilled.index) + ": it does not fit in the worker's memory, so " +
              std::to_string(spilled.spilled_bytes >> 20) + " MB of it are in a file",
          "If its searches are slow, raise pgexact.device_memory, or pgexact.host_memory beside a "
          "GPU."};
}

void advise_on_rivals(Oid id, std::set<Oid>& named, std::vector<ipc::Check>& checks) {
  for (const RivalIndex rival : rivals_of(id)) {
    if (named.insert(rival.approximate).second) checks.push_back(warning_about(rival));
  }
}

}  // namespace

void advise_on_indexes(std::vector<ipc::Check>& checks) {
  // Smaller indexes are quick whatever their state, and a few searches may be odd ones.
  constexpr uint64_t least_slots = 10'000;
  constexpr uint64_t least_searches = 20;
  // Autovacuum's default threshold leaves up to a fifth free in an index that is in steady use.
  constexpr double most_free_share = 1.0 / 3;
  std::set<Oid> named_rivals;
  for_each_index(Sampling::free_share, [&](Oid id, const std::optional<Contents>& contents,
                                           index::Usage usage) {
    advise_on_rivals(id, named_rivals, checks);
    if (!contents || contents->slots < least_slots) return;
    const auto warn = [&](const std::string& finding, const std::string& condition) {
      const std::string name = name_of_index(id);
      checks.push_back({"index", ipc::Verdict::warning, name + ": " + finding,
                        condition + " REINDEX INDEX CONCURRENTLY " + name + "."});
    };
    if (contents->free_share > most_free_share) {
      warn("about " + std::to_string(std::lround(contents->free_share * 10) * 10) +
               "% of its space is free",
           "Unless the table will grow again, run");
    } else if (usage.searches >= least_searches &&
               usage.rows_verified / usage.searches > contents->rows / 5) {
      warn("a search verifies " + std::to_string(usage.rows_verified / usage.searches) +
               " of its " + std::to_string(contents->rows) + " rows",
           "Unless searches ask for so many, or many rows are alike, run");
    }
  });
}

void advise_on_spilled_indexes(ipc::Client& client, std::vector<ipc::Check>& checks) {
  const ipc::Reply reply = client.call(ipc::ListIndexes{index::this_database()});
  for (const auto& status : client.shared_area().output().take<ipc::IndexStatus>(reply.count)) {
    if (status.spilled_bytes > 0) checks.push_back(warning_about(status));
  }
}

PGEXACT_FUNCTION(index_rows) {
  ResultSet result(fcinfo);
  for_each_index(Sampling::none,
                 [&](Oid id, const std::optional<Contents>& contents, index::Usage usage) {
                   result.add({ObjectIdGetDatum(id),
                               contents ? Column(UInt32GetDatum(contents->version)) : Column(),
                               contents ? bigint_column(contents->rows) : Column(),
                               contents ? bigint_column(contents->scanned_slots) : Column(),
                               bigint_column(usage.searches), bigint_column(usage.rows_verified)});
                 });
  return 0;
}

}  // namespace pgexact
