#include "codec/cells/cell_pass.h"

#include "codec/cells/cell_reader.h"

namespace pgexact {
namespace {

// One thread searches this many rows in about the time that it takes to wake others. It takes more
// if the other threads have searches of their own.
constexpr size_t most_rows_before_waking = 3072;
constexpr size_t most_rows_beside_others = 16'384;
// Testing a slot's values out of order takes as long as testing so many in order.
constexpr size_t slots_per_sieved_row = 16;

void run_searches(const OrderedRows& index, std::span<const Range> ranges,
                  std::deque<CellSearch>& searches, Turn& turn, ThreadPool& pool) {
  const size_t most_unshared_rows =
      4 * searches.size() > pool.size() ? most_rows_beside_others : most_rows_before_waking;
  std::vector<const RequestPlan*> shared(searches.size());
  pool.run(searches.size(), [&](size_t i) {
    searches[i].prepare(index, ranges);
    CellReader reader(index, ranges, searches);
    reader.seed(i);
    std::vector<const RequestPlan*> own(i + 1);
    (searches[i].plan().rows > most_unshared_rows ? shared : own)[i] = &searches[i].plan();
    for (const PassTask& task : plan_tasks(own)) reader.run(task);
    while (reader.finish_some()) {
    }
  });

  const std::vector<PassTask> tasks = plan_tasks(shared);
  std::vector<std::optional<CellReader>> readers(std::min(tasks.size(), pool.size()));
  std::atomic<size_t> next = 0;
  pool.run_in_turns(readers.size(), turn, [&](size_t thread) {
    const size_t i = next++;
    if (i >= tasks.size()) return readers[thread] && readers[thread]->finish_some();
    if (!readers[thread]) readers[thread].emplace(index, ranges, searches);
    readers[thread]->run(tasks[i]);
    return true;
  });
}

}  // namespace

bool runs_sieve(const OrderedRows& index, const ScanRequest& request) {
  return plan_request(index, request.ranges, request.sieve).sieved_rows <=
         request.slots() / slots_per_sieved_row;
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
    run_searches(index, ranges, searches, *requests[0].turn, pool);
    for (CellSearch& search : searches) {
      if (search.is_abandoned()) {
        abandoned.emplace_back(search.request()).ranges = ranges;
        owners.push_back(batches.size());
      }
      batches.push_back(search.take());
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
