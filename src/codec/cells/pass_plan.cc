#include "codec/cells/pass_plan.h"

#include <random>

namespace pgexact {
namespace {

// A task takes a thread from 20 microseconds for one request to a millisecond for 32.
constexpr size_t task_blocks = 256;
// A small pass has shorter tasks, down to this, so that it still has a task for each of 16 threads.
constexpr size_t least_task_blocks = 48;
constexpr size_t wanted_tasks = 16;
constexpr size_t task_slots = 512;

// Adds the groups of one run that a sieve may keep rows of, for one range.
class RunPlanner {
 public:
  RunPlanner(const CurrentRun& current, const Piece& piece, Range slots, const Sieve& sieve,
             RequestPlan& plan)
      : run_(*current.run),
        directory_(run_.directory),
        piece_(piece),
        is_whole_(current.stale_rows() == 0 && run_.slots.within(slots).count == run_.slots.count),
        sieve_(sieve),
        plan_(plan) {}

  // Groups are in the order of their values, so whole halves can be ruled out or in.
  void add(Range groups) {
    const TenantGroup& first = directory_.groups[groups.first];
    const TenantGroup& last = directory_.groups[groups.end() - 1];
    Kept kept = keeps(first.values.first, last.values.end() - 1);
    if (kept == Kept::some && groups.count > 1 && has_tenants()) {
      add({groups.first, groups.count / 2});
      return add({groups.first + groups.count / 2, groups.count - groups.count / 2});
    }
    if (kept == Kept::some && has_tenants() && rejects_each(first.values)) kept = Kept::none;
    if (kept == Kept::none) return;
    RowCheck check = kept == Kept::some ? RowCheck::sieve : RowCheck::none;
    if (kept == Kept::all && !sieve_.empty()) {
      if (!is_whole_) check = RowCheck::count;
      for (size_t i = groups.first; is_whole_ && i < groups.end(); ++i)
        plan_.counted_rows += directory_.groups[i].rows;
    }
    const Range blocks{first.blocks.first, last.blocks.end() - first.blocks.first};
    plan_.add({{piece_.source, piece_.range, blocks}, check});
  }

 private:
  bool has_tenants() const {
    return run_.tenant_column && std::ranges::any_of(sieve_.steps, [&](const SieveStep& step) {
             return step.count > 0 && step.column == *run_.tenant_column;
           });
  }

  // For the directory's values from one place to another.
  Kept keeps(size_t first, size_t last) const {
    return sieve_.keeps(run_.tenant_column.value_or(SIZE_MAX), directory_.values[first],
                        directory_.values[last]);
  }

  // A hashed set says nothing about a range of values, only about each one.
  bool rejects_each(Range values) const {
    for (size_t i = values.first; i < values.end(); ++i) {
      if (!directory_.has_every_value || keeps(i, i) != Kept::none) return false;
    }
    return true;
  }

  const CellRun& run_;
  const CellDirectory& directory_;
  Piece piece_;
  bool is_whole_;
  const Sieve& sieve_;
  RequestPlan& plan_;
};

Range places_of(Range slots, std::span<const uint32_t> sorted) {
  const auto place_of = [&](size_t slot) {
    return static_cast<size_t>(std::ranges::lower_bound(sorted, slot) - sorted.begin());
  };
  return {place_of(slots.first), place_of(slots.end()) - place_of(slots.first)};
}

}  // namespace

void RequestPlan::add(const Step& step) {
  rows += step.rows();
  if (step.is_in_run() && step.check == RowCheck::sieve) sieved_rows += step.rows();
  Step* last = steps.empty() ? nullptr : &steps.back();
  if (last != nullptr && last->source == step.source && last->range == step.range &&
      last->check == step.check && last->units.end() == step.units.first) {
    last->units.count += step.units.count;
  } else {
    steps.push_back(step);
  }
}

RequestPlan plan_request(const OrderedRows& index, std::span<const Range> ranges,
                         const Sieve& sieve) {
  RequestPlan plan;
  for (size_t range = 0; range < ranges.size(); ++range) {
    const Range slots = ranges[range];
    const bool is_short = slots.count < least_ordered_slots;
    const Piece loose = is_short
                            ? Piece{Piece::all_slots, range, slots}
                            : Piece{Piece::unordered, range, places_of(slots, index.unordered)};
    if (loose.rows() > 0)
      plan.steps.push_back({loose, sieve.empty() ? RowCheck::none : RowCheck::sieve});
    plan.rows += loose.rows();
    for (size_t number = 0; number < index.runs.size() && !is_short; ++number) {
      const CurrentRun& current = index.runs[number];
      if (current.run->slots.within(slots).count == 0) continue;
      RunPlanner(current, {number, range, {}}, slots, sieve, plan)
          .add({0, current.run->directory.groups.size()});
    }
  }
  return plan;
}

size_t blocks_per_task(size_t rows_of_pass) {
  return std::clamp(rows_of_pass / block_lanes / wanted_tasks, least_task_blocks, task_blocks);
}

std::vector<PassTask> plan_tasks(std::span<const RequestPlan* const> plans) {
  // A step flips its request's bits where it starts, and again where it ends.
  std::vector<PassTask> flips;
  size_t rows = 0;
  for (size_t i = 0; i < plans.size(); ++i) {
    if (plans[i] == nullptr) continue;
    rows = std::max(rows, plans[i]->rows);
    for (const RequestPlan::Step& step : plans[i]->steps) {
      const auto bit_if = [&](RowCheck check) { return step.check == check ? 1U << i : 0; };
      for (const size_t unit : {step.units.first, step.units.end()}) {
        flips.push_back({{step.source, step.range, {unit, 0}},
                         1U << i,
                         bit_if(RowCheck::count),
                         bit_if(RowCheck::sieve)});
      }
    }
  }
  std::ranges::sort(flips, {}, [](const PassTask& flip) {
    return std::tuple(flip.source, flip.range, flip.units.first);
  });

  std::vector<PassTask> tasks;
  PassTask open{};
  const size_t blocks = blocks_per_task(rows);
  for (const PassTask& flip : flips) {
    const size_t most = flip.is_in_run() ? blocks : task_slots;
    for (size_t first = open.units.first; open.requests != 0 && first < flip.units.first;
         first += most) {
      tasks.emplace_back(open).units = {first, std::min(most, flip.units.first - first)};
    }
    open = {flip, open.requests ^ flip.requests, open.counting ^ flip.counting,
            open.sieving ^ flip.sieving};
  }
  std::shuffle(tasks.begin(), tasks.end(), std::minstd_rand(1));
  return tasks;
}

}  // namespace pgexact
