#include "extension/jobs/placed_job.h"

#include "core/cpu_device.h"

namespace pgexact {

// Runs the action if the job is in the worker. False if it is not, or is no longer.
template <class Action>
bool PlacedJob::in_worker(Action&& action) {
  if (!remote_) return false;
  try {
    const Placement::Timer timer = placement_.time_worker();
    action(*remote_);
    return true;
  } catch (const ipc::ConnectionError& error) {
    remote_.reset();
    placement_.fall_back(error);
    return false;
  }
}

void PlacedJob::add_tile(const TaggedRows& tile, bool more) {
  if (tile_.rows.count == 0) {
    spec_.tile_rows = tile.rows.count;
    place(more);
  } else {
    complete_tile();
    rows_before_ += tile_.rows.count;
  }
  tile_ = tile;
  next_query_ = 0;
  tile_is_local_ = false;
  const bool started = in_worker([&](ipc::RemoteJob& job) { job.start(next_step(true)); });
  if (!started || !more) complete_tile();
}

void PlacedJob::place(bool streaming) {
  WorkerLink* link = placement_.choose([&](const Costs& costs) {
    return worker_is_faster(costs, spec_, spec_.tile_rows, streaming);
  });
  if (link == nullptr) return;
  try {
    const Placement::Timer timer = placement_.time_worker();
    remote_.emplace(link->client(), spec_, queries_);
  } catch (const ipc::ConnectionError& error) {
    placement_.fall_back(error);
  }
}

Step PlacedJob::next_step(bool with_tile) const {
  return {with_tile ? tile_ : TaggedRows{}, next_query_, collector_.k(), collector_.cutoffs(),
          rows_before_};
}

void PlacedJob::complete_tile() {
  while (next_query_ < spec_.queries) {
    StepResult result;
    const bool answered = in_worker([&](ipc::RemoteJob& job) {
      if (next_query_ > 0) job.start(next_step(false));
      result = job.finish();
    });
    if (!answered) result = run_locally();
    collector_.take(result, next_query_, {rows_before_, tile_.rows.count});
    next_query_ = result.end_query;
  }
}

StepResult PlacedJob::run_locally() {
  static CpuDevice device(1);
  const Placement::Timer timer = placement_.time_backend();
  if (!local_) {
    local_.emplace(device, spec_, check_interrupts);
    local_->add_queries(queries_);
  }
  return local_->run(next_step(!std::exchange(tile_is_local_, true)));
}

}  // namespace pgexact
