// pgexact_check and pgexact_calibrate.
#include "extension/monitor/checks.h"

#include <cstring>

#include "extension/index/storage/index_reader.h"
#include "extension/monitor/index_health.h"
#include "extension/offload/advice.h"
#include "extension/offload/slow_searches.h"
#include "extension/offload/worker_link.h"

extern "C" {
#include <access/htup_details.h>
#include <access/table.h>
#include <catalog/pg_foreign_table.h>
#include <utils/lsyscache.h>
}

namespace pgexact {
namespace {

constexpr Shape usual_shape{Element::float32, 768};

// The least number of rows, to within a fifth, from which the worker is chosen.
Column break_even(const std::function<bool(size_t rows)>& worker_wins) {
  for (size_t rows = 1; rows <= max_job_rows; rows += 1 + rows / 5) {
    if (worker_wins(rows)) return bigint_column(rows);
  }
  return {};
}

bool has_foreign_partition() {
  Relation catalog = table_open(ForeignTableRelationId, AccessShareLock);
  SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, nullptr, 0, nullptr);
  bool found = false;
  for (HeapTuple row = nullptr; !found && (row = systable_getnext(scan)) != nullptr;)
    found = get_rel_relispartition(as<FormData_pg_foreign_table>(GETSTRUCT(row))->ftrelid);
  systable_endscan(scan);
  table_close(catalog, AccessShareLock);
  return found;
}

// Opening an exact index loads the library in time for the planner. A coordinator of shards has no
// such index, and nothing else of pgexact's is called for an order by one of pgvector's operators.
ipc::Check check_preload() {
  if (is_preloaded()) return {"preload", ipc::Verdict::ok, "the server has loaded pgexact"};
  if (std::strstr(session_preload_libraries_string, "pgexact") != nullptr ||
      !pg([] { return has_foreign_partition(); }))
    return {"preload", ipc::Verdict::ok, "none is needed: sessions load pgexact when they use it"};
  return {"preload", ipc::Verdict::warning,
          "until a session has used pgexact, a search of postgres_fdw partitions asks them one "
          "after another",
          "If this database has shards of a vector table, add pgexact to its "
          "session_preload_libraries."};
}

ipc::Verdict verdict_on_absent(const WorkerInfo& worker) {
  if (worker.state == WorkerState::disabled) return ipc::Verdict::warning;
  return worker.has_failed() ? ipc::Verdict::failed : ipc::Verdict::skipped;
}

}  // namespace

PGEXACT_FUNCTION(check) {
  ResultSet result(fcinfo);
  const WorkerInfo worker = worker_info();
  std::vector<ipc::Check> checks{check_preload()};
  std::optional<WorkerLink> link;
  if (worker.state == WorkerState::ready) {
    ipc::check_worker([&]() -> ipc::Client& { return link.emplace(worker).client(); }, checks);
  } else {
    const Advice advice = advice_on(worker);
    ipc::check_without_worker({"worker", verdict_on_absent(worker), advice.cause, advice.cure},
                              checks);
  }
  advise_on_slow_searches(checks);
  advise_on_indexes(checks);
  try {
    if (link && link->client().idle()) advise_on_spilled_indexes(link->client(), checks);
  } catch (const ipc::ConnectionError& error) {
    checks.push_back({"worker", ipc::Verdict::failed, error.what(), ipc::worker_down_hint});
  }
  for (const ipc::Check& check : checks) add_check(result, check);
  return 0;
}

PGEXACT_FUNCTION(calibrate) {
  ResultSet result(fcinfo);
  Costs costs{};
  try {
    costs = describe(WorkerLink(await_worker()).client(), true).costs;
  } catch (const ipc::ConnectionError& error) {
    throw_worker_unusable(error.what());
  }
  const auto add = [&](Operation operation, size_t queries, const Column& rows) {
    result.add({text_column(operation_names.at(static_cast<size_t>(operation))),
                Int32GetDatum(usual_shape.dims), Int32GetDatum(static_cast<int32>(queries)), rows});
  };
  add(Operation::index_scan, 1, break_even([&](size_t rows) {
        return cost::worker_scans_faster(costs, index::pages_for(rows, usual_shape.dims));
      }));
  for (const Operation operation : {Operation::knn_join, Operation::batch_distance}) {
    const Output output = operation == Operation::knn_join ? Output::neighbours : Output::distances;
    for (const size_t queries : {1, 100, 10'000}) {
      add(operation, queries, break_even([&](size_t rows) {
            return cost::worker_joins_faster(
                costs, {output, Metric::l2, usual_shape, queries, rows}, rows, false);
          }));
    }
  }
  return 0;
}

}  // namespace pgexact
