// Verified rows, in the order of the plan's sort keys: a queue while the index leads, and a sort
// for the rest of the table.
#pragma once

#include <functional>
#include <vector>

#include "extension/planner/scan_plan.h"

extern "C" {
#include <utils/sortsupport.h>
#include <utils/tuplesort.h>
}

namespace pgexact::node {

// Rows go in and come out as RowChecks::verify() makes them. Call clear() at the end; after an
// error, the abort does.
class Ranking {
 public:
  // What it allocates lives in the current memory context.
  Ranking(EState* executor, const ScanPlan& plan, TupleDesc columns);

  void add(TupleTableSlot* ranked);
  // Null if there is none. It lasts until the next call.
  TupleTableSlot* take();
  void clear();

  // For the queue. Whether the first row precedes every row whose first key is `bound` or later.
  bool first_precedes(NullableDatum bound);
  bool empty() const { return queue_.empty(); }
  bool outgrew_work_mem() const { return bytes_ > static_cast<size_t>(work_mem) * 1024; }

  // Between these, rows go to a sort that keeps the first `bound`, or all if that is 0. The queued
  // rows go first, and are shown to `moved`.
  void begin_sort(size_t bound, const std::function<void(TupleTableSlot*)>& moved);
  void end_sort();

 private:
  struct Entry {
    NullableDatum first_key;
    MinimalTuple row;
  };

  bool comes_after(const Entry& a, const Entry& b);

  const ScanPlan& plan_;
  TupleDesc columns_;
  MemoryContext memory_ = nullptr;
  TupleTableSlot* out_ = nullptr;
  std::array<SortSupportData, ScanPlan::max_keys> keys_{};
  std::vector<Entry> queue_;  // a heap
  size_t bytes_ = 0;
  Tuplesortstate* sort_ = nullptr;
};

}  // namespace pgexact::node
