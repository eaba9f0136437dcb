#include "extension/functions/jobs/placed_job.h"

#include "device/cpu/cpu_device.h"

namespace pgexact {
namespace {

constexpr size_t most_sums = ipc::output_bytes / sizeof(double);

size_t index_of(Side side) { return static_cast<size_t>(side); }

}  // namespace

PlacedJob::PlacedJob(Placement& placement, const Plan& plan, RowStore& queries, RowStore& rows)
    : placement_(placement), least_(plan.whole), stores_{&queries, &rows} {
  JobSpec whole = plan.whole;
  least_.queries = std::min({whole.queries, plan.least_queries, max_job_rows});
  least_.rows = std::min(whole.rows, rows.tile_cells());
  WorkerLink* link = placement.choose([&](const Costs& costs) {
    return cost::worker_joins_faster(costs, whole, plan.rows_expected, plan.streaming);
  });
  if (link == nullptr) return;
  whole.queries = std::min(whole.queries, max_job_rows);
  whole.rows = std::min(whole.rows, max_job_rows);
  try {
    const Placement::Timer timer = placement.time_worker();
    open_remote(link->client(), whole);
  } catch (const ipc::ConnectionError& error) {
    placement.fall_back(error);
  }
}

// Halves the larger side until the job fits.
void PlacedJob::open_remote(ipc::Client& client, JobSpec wanted) {
  const size_t fewest = stores_[0]->tile_cells();
  while (!remote_) {
    size_t& larger = wanted.queries > wanted.rows ? wanted.queries : wanted.rows;
    const bool last_try = larger <= fewest;
    try {
      remote_.emplace(client, wanted,
                      last_try ? ipc::WhenFull::evict_others : ipc::WhenFull::give_up);
    } catch (const ipc::ConnectionError& error) {
      if (last_try || error.cause != ipc::Cause::no_room) throw;
      larger = std::max(fewest, larger / 2);
    }
  }
}

Job& PlacedJob::local() {
  if (!local_) local_.emplace(backend_device().joins(), least_, check_interrupts);
  return *local_;
}

// Runs the action. If the worker fails, moves the job to the backend, with no rows loaded; the
// caller must then repeat the action.
template <class Action>
void PlacedJob::attempt(Action&& action) {
  try {
    const Placement::Timer timer = remote_ ? placement_.time_worker() : placement_.time_backend();
    action();
  } catch (const ipc::ConnectionError& error) {
    remote_.reset();
    held_ = {};
    step_under_way_ = false;
    placement_.fall_back(error);
  }
}

void PlacedJob::submit(const Area& area, Collector& collector) {
  complete();
  if (area.queries.count == 0 || area.rows.count == 0) return;
  collector_ = &collector;
  areas_.push_back(area);
  while (areas_.size() > (step_under_way_ ? 1 : 0)) advance();
}

void PlacedJob::complete() {
  while (!areas_.empty()) advance();
}

// Returns the result if the step has run in the backend.
std::optional<StepResult> PlacedJob::start_step() {
  const Area area = cut_next_area();
  const Fill last = load(area);
  const Step step{{area.queries.first - held_[0].first, area.queries.count},
                  {area.rows.first - held_[1].first, area.rows.count},
                  collector_->k(),
                  collector_->cutoffs(area.queries),
                  area.rows.first - collector_->first_row()};
  if (!remote_) {
    fill(last);
    return local().run(step);
  }
  remote_->start(last, step);
  step_under_way_ = true;
  return {};
}

// Starts the next step, or takes the result of the one under way.
void PlacedJob::advance() {
  std::optional<StepResult> result;
  attempt([&] {
    result = std::exchange(step_under_way_, false) ? remote_->finish(matches_) : start_step();
  });
  if (!result) return;
  const Area area = areas_.back();
  const size_t pairs = area.queries.count * area.rows.count;
  if (result->too_many) {
    most_pairs_ = std::max(pairs / 8, max_step_matches);
    return;
  }
  if (result->matches.size() < max_step_matches / 4 && most_pairs_ < SIZE_MAX / 2) most_pairs_ *= 2;
  areas_.pop_back();
  // The worker goes on meanwhile, unless its next cutoffs depend on these matches.
  if (remote_ && !areas_.empty() &&
      (least_.output == Output::pairs || (least_.output == Output::neighbours &&
                                          areas_.back().queries.first >= area.queries.end()))) {
    attempt([&] { start_step(); });
  }
  collector_->take(*result, area);
  if (on_step) on_step(area);
}

// Splits the next area until its first part is one step. The cuts that a side's capacity forces
// come first, so that what the device holds is used up before it is replaced.
Area PlacedJob::cut_next_area() {
  const auto cut = [&](Range Area::*side, size_t most) {
    Area first = areas_.back();
    if ((first.*side).count <= most) return;
    areas_.back().*side = {(first.*side).first + most, (first.*side).count - most};
    (first.*side).count = most;
    areas_.push_back(first);
  };
  cut(&Area::queries, reach(Side::queries, areas_.back().queries.first));
  cut(&Area::rows, reach(Side::candidates, areas_.back().rows.first));
  cut(&Area::queries, max_step_queries);
  const size_t pairs =
      std::min(most_pairs_, remote_ ? remote_->most_pairs() : local().most_pairs());
  cut(&Area::rows, std::max<size_t>(1, pairs / areas_.back().queries.count));
  const Output output = least_.output;
  if (output == Output::neighbours) {
    if (collector_->k() > max_step_matches) cut(&Area::rows, max_step_matches);
    cut(&Area::queries, max_step_matches / std::min(collector_->k(), areas_.back().rows.count));
  } else if (!gives_matches(output)) {
    cut(&Area::rows, max_step_bytes / sizeof(float) / areas_.back().queries.count);
  }
  return areas_.back();
}

// How many rows from `first` on the device holds, or would hold after load().
size_t PlacedJob::reach(Side side, size_t first) const {
  const Range held = held_[index_of(side)];
  return held.contains(first) ? held.end() - first
                              : stores_[index_of(side)]->rows_within(first, spec().capacity(side));
}

// Returns the last fill unsent, so that the caller can send it along with a step.
Fill PlacedJob::load(const Area& area) {
  if (stores_[0] == stores_[1]) {
    fill(load(Side::candidates, area.rows.first));
    return load(Side::queries, area.queries.first);
  }
  fill(load(Side::queries, area.queries.first));
  return load(Side::candidates, area.rows.first);
}

// Loads as many rows as fit from `first` on, unless the device has that row, but for the last fill.
Fill PlacedJob::load(Side side, size_t first) {
  Range& held = held_[index_of(side)];
  if (held.contains(first)) return {};
  RowStore& store = *stores_[index_of(side)];
  held = {first, store.rows_within(first, spec().capacity(side))};
  const Range rows = held_[index_of(Side::candidates)];
  if (side == Side::queries && stores_[0] == stores_[1] && spec().coded() &&
      held.within(rows).count == held.count) {
    return {.copied = {first - rows.first, held.count}};
  }
  const RowStore::Landing landing = [&] { return remote_ ? remote_->next_rows() : nullptr; };
  for (size_t done = 0;;) {
    const Fill part{side, done, store.read({held.first + done, held.count - done}, landing)};
    done += part.added.rows.count;
    if (done == held.count) return part;
    fill(part);
  }
}

void PlacedJob::fill(const Fill& rows) {
  if (rows.empty()) return;
  if (remote_) {
    remote_->start(rows, {});
  } else {
    local().fill(rows);
  }
}

void PlacedJob::add_up(const GroupSums& request) {
  complete();
  const size_t dims = least_.shape.dims;
  const size_t group_step = std::max<size_t>(1, most_sums / dims);
  for (size_t group = 0; group < request.groups.count; group += group_step) {
    const size_t groups = std::min(group_step, request.groups.count - group);
    for (size_t done = 0; done < request.labels.size();) {
      attempt([&] {
        const size_t first = request.first_query + done;
        const size_t count = std::min(
            {request.labels.size() - done, reach(Side::queries, first), max_summed_queries});
        fill(load(Side::queries, first));
        const GroupSums part{first - held_[0].first,
                             request.labels.subspan(done, count),
                             {request.groups.first + group, groups},
                             request.sums.subspan(group * dims, groups * dims)};
        remote_ ? remote_->add_up(part) : local().add_up(part);
        done += count;
      });
    }
  }
}

}  // namespace pgexact
