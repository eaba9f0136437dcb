// pgexact_check and pgexact_calibrate.
#include "extension/monitor/checks.h"

#include "extension/index/storage/index_reader.h"
#include "extension/monitor/index_health.h"
#include "extension/offload/worker_link.h"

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

}  // namespace

PGEXACT_FUNCTION(check) {
  ResultSet result(fcinfo);
  const WorkerInfo worker = worker_info();
  std::vector<ipc::Check> checks{ipc::check_preload(worker.state != WorkerState::disabled)};
  std::optional<WorkerLink> link;
  ipc::check_worker(
      [&]() -> ipc::Client& {
        if (worker.state != WorkerState::ready && !worker.status.error.view().empty()) {
          throw ipc::ConnectionError(std::string(worker.status.error.view()));
        }
        return link.emplace(worker).client();
      },
      checks);
  advise_on_indexes(checks);
  for (const ipc::Check& check : checks) add_check(result, check);
  return 0;
}

PGEXACT_FUNCTION(calibrate) {
  ResultSet result(fcinfo);
  Costs costs{};
  try {
    costs = describe(WorkerLink(worker_info()).client(), true).costs;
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
