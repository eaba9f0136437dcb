#include "codec/cells/cell_pass.h"

#include "codec/cells/cell_reader.h"
#include "codec/cells/recall_search.h"
#include "util/stopwatch.h"

namespace pgexact {
namespace {

// One thread searches this many rows in about the time that it takes to wake others. It takes more
// if the other threads have searches of their own.
constexpr size_t most_rows_before_waking = 3072;
constexpr size_t most_rows_beside_others = 16'384;
// A brief pass screens no more rows than these, nor than this share of the slots. Searches with
// recall targets share few of their rows, so they may have more.
constexpr size_t most_brief_rows = size_t{1} << 18;
constexpr size_t slots_per_brief_row = 8;
constexpr size_t slots_per_brief_recall_row = 3;
// Testing a slot's values out of order takes as long as testing so many in order.
constexpr size_t slots_per_sieved_row = 16;
// The next pass begins so long before this one ends. It takes about as long to wake its thread and
// to seed its searches, and meanwhile most threads would be idle.
constexpr double overlap_seconds = 1e-3;

// The searches that take part in some tasks, by their numbers in the pass.
struct Party {
  explicit Party(size_t searches) : plans(searches), recalls(searches) {}

  std::vector<PassTask> tasks() const {
    std::vector<PassTask> all = plan_tasks(plans);
    std::ranges::copy(RecallSearch::tasks_of(recalls), std::back_inserter(all));
    return all;
  }

  std::vector<const RequestPlan*> plans;
  std::vector<const RecallSearch*> recalls;
};

void run_searches(const OrderedRows& index, std::span<const Range> ranges,
                  std::deque<CellSearch>& searches, std::span<std::optional<RecallSearch>> recalls,
                  Turn& turn, ThreadPool& pool) {
  const size_t most_unshared_rows = 4 * turn.company() >= pool.size()   ? most_brief_rows
                                    : 4 * searches.size() > pool.size() ? most_rows_beside_others
                                                                        : most_rows_before_waking;
  Party shared(searches.size());
  std::atomic<bool> will_share = false;
  pool.run_urgently(searches.size(), [&](size_t i) {
    searches[i].make_plan(index, ranges);
    if (RecallSearch::likely_rows(index, searches[i].request(), searches[i].plan()) >
            most_unshared_rows &&
        !will_share.exchange(true)) {
      pool.expect_loop();
    }
    searches[i].make_queries(index, ranges);
    CellReader reader(index, ranges, searches);
    reader.seed(i);
    if (RecallSearch::suits(searches[i])) recalls[i].emplace(index, searches[i]);
    Party own(i + 1);
    Party& party = searches[i].plan().rows > most_unshared_rows ? shared : own;
    party.plans[i] = &searches[i].plan();
    party.recalls[i] = recalls[i] ? &*recalls[i] : nullptr;
    for (const PassTask& task : own.tasks()) reader.run(task);
    while (reader.finish_some()) {
    }
  });

  const std::vector<PassTask> tasks = shared.tasks();
  std::vector<std::optional<CellReader>> readers(std::min(tasks.size(), pool.size()));
  std::atomic<size_t> next = 0;
  std::atomic<bool> is_ending = false;
  const Stopwatch running;
  pool.run_in_turns(readers.size(), turn, [&](size_t thread) {
    const size_t i = next++;
    if (i >= tasks.size()) return readers[thread] && readers[thread]->finish_some();
    // The first tasks all begin at once, and so say nothing about the pace.
    if (i >= 2 * readers.size() && !is_ending &&
        running.seconds() * static_cast<double>(tasks.size() - i) <
            overlap_seconds * static_cast<double>(i) &&
        !is_ending.exchange(true)) {
      turn.let_next_begin();
    }
    if (!readers[thread]) readers[thread].emplace(index, ranges, searches);
    readers[thread]->run(tasks[i]);
    return true;
  });
}

bool is_quick_to_sieve(const RequestPlan& plan, const ScanRequest& request) {
  return plan.sieved_rows <= request.slots() / slots_per_sieved_row;
}

}  // namespace

bool runs_sieve(const OrderedRows& index, const ScanRequest& request) {
  return is_quick_to_sieve(plan_request(index, request.ranges, request.sieve), request);
}

bool is_brief_pass(const OrderedRows& index, const ScanRequest& request) {
  const RequestPlan plan = plan_request(index, request.ranges, request.sieve);
  const size_t rows = RecallSearch::likely_rows(index, request, plan);
  const size_t slots_per_row = rows < plan.rows ? slots_per_brief_recall_row : slots_per_brief_row;
  return is_quick_to_sieve(plan, request) &&
         rows <= std::min(most_brief_rows, request.slots() / slots_per_row);
}

std::vector<Batch> scan_cells(const OrderedRows& index, std::span<const ScanRequest> requests,
                              const Scan& in_full, ThreadPool& pool) {
  const std::vector<Range> ranges = pass_ranges(requests);
  std::vector<Batch> batches;
  std::vector<ScanRequest> abandoned;
  std::vector<size_t> owners;
  while (batches.size() < requests.size()) {
    const Range some =
        Range{batches.size(), simd::most_screen_queries}.within({0, requests.size()});
    const std::span own = requests.subspan(some.first, some.count);
    std::deque<CellSearch> searches(own.begin(), own.end());
    std::vector<std::optional<RecallSearch>> recalls(own.size());
    run_searches(index, ranges, searches, recalls, *requests[0].turn, pool);
    for (size_t i = 0; i < searches.size(); ++i) {
      CellSearch& search = searches[i];
      if (search.is_abandoned()) {
        abandoned.emplace_back(search.request()).ranges = ranges;
        owners.push_back(batches.size());
      }
      batches.push_back(search.take());
      if (recalls[i] && !search.is_abandoned()) recalls[i]->finish(batches.back());
    }
  }
  if (abandoned.empty()) return batches;
  std::vector<Batch> others = in_full(abandoned);
  for (size_t i = 0; i < others.size(); ++i) {
    others[i].short_codes = batches[owners[i]].short_codes;
    others[i].short_codes.bypassed += abandoned[i].slots();
    batches[owners[i]] = std::move(others[i]);
  }
  return batches;
}

}  // namespace pgexact
