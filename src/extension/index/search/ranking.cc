#include "extension/index/search/ranking.h"

#include <algorithm>

extern "C" {
#include <access/htup_details.h>
#include <utils/memutils.h>
}

namespace pgexact::node {
namespace {

size_t bytes_for(MinimalTuple row) { return row->t_len + size_t{48}; }

NullableDatum column_of(MinimalTuple row, size_t column, TupleDesc columns) {
  HeapTupleData tuple{};
  tuple.t_len = row->t_len + MINIMAL_TUPLE_OFFSET;
  tuple.t_data = as<HeapTupleHeaderData>(as<char>(row) - MINIMAL_TUPLE_OFFSET);
  NullableDatum found{};
  found.value = heap_getattr(&tuple, static_cast<int>(column + 1), columns, &found.isnull);
  return found;
}

int compare(NullableDatum a, NullableDatum b, SortSupportData& key) {
  return ApplySortComparator(a.value, a.isnull, b.value, b.isnull, &key);
}

}  // namespace

Ranking::Ranking(EState* executor, const ScanPlan& plan, TupleDesc columns)
    : plan_(plan), columns_(columns) {
  pg([&] {
    memory_ = AllocSetContextCreate(CurrentMemoryContext, "pgexact ranking", 0, 8192, 1048576);
    out_ = ExecInitExtraTupleSlot(executor, columns, &TTSOpsMinimalTuple);
    for (size_t i = 0; i < plan.key_count; ++i) {
      keys_[i].ssup_cxt = CurrentMemoryContext;
      keys_[i].ssup_collation = plan.keys[i].collation;
      keys_[i].ssup_nulls_first = plan.keys[i].nulls_first;
      PrepareSortSupportFromOrderingOp(plan.keys[i].order, &keys_[i]);
    }
  });
}

void Ranking::add(TupleTableSlot* ranked) {
  if (sort_ != nullptr) {
    pg([&] { tuplesort_puttupleslot(sort_, ranked); });
    return;
  }
  const InContext lasting(memory_);
  MinimalTuple row = pg([&] { return ExecCopySlotMinimalTuple(ranked); });
  bytes_ += bytes_for(row);
  queue_.push_back({{ranked->tts_values[0], ranked->tts_isnull[0]}, row});
  std::ranges::push_heap(queue_, std::bind_front(&Ranking::comes_after, this));
}

TupleTableSlot* Ranking::take() {
  if (sort_ != nullptr) {
    return pg([&] { return tuplesort_gettupleslot(sort_, true, false, out_, nullptr); }) ? out_
                                                                                         : nullptr;
  }
  if (queue_.empty()) return nullptr;
  std::ranges::pop_heap(queue_, std::bind_front(&Ranking::comes_after, this));
  MinimalTuple row = queue_.back().row;
  queue_.pop_back();
  bytes_ -= bytes_for(row);
  return pg([&] { return ExecStoreMinimalTuple(row, out_, true); });
}

void Ranking::clear() {
  queue_.clear();
  bytes_ = 0;
  pg([&] {
    ExecClearTuple(out_);
    if (sort_ != nullptr) tuplesort_end(std::exchange(sort_, nullptr));
    MemoryContextReset(memory_);
  });
}

bool Ranking::first_precedes(NullableDatum bound) {
  if (plan_.key_count == 0) return true;
  // With a second key, a row that ties on the first could still come earlier.
  const int order = compare(queue_.front().first_key, bound, keys_[0]);
  return order < 0 || (order == 0 && plan_.key_count == 1);
}

void Ranking::begin_sort(size_t bound, const std::function<void(TupleTableSlot*)>& moved) {
  std::array<AttrNumber, ScanPlan::max_keys> numbers{};
  std::array<Oid, ScanPlan::max_keys> orders{};
  std::array<Oid, ScanPlan::max_keys> collations{};
  std::array<bool, ScanPlan::max_keys> nulls_first{};
  for (size_t i = 0; i < plan_.key_count; ++i) {
    numbers[i] = static_cast<AttrNumber>(i + 1);
    orders[i] = plan_.keys[i].order;
    collations[i] = plan_.keys[i].collation;
    nulls_first[i] = plan_.keys[i].nulls_first;
  }
  const InContext lasting(memory_);
  pg([&] {
    sort_ = tuplesort_begin_heap(columns_, static_cast<int>(plan_.key_count), numbers.data(),
                                 orders.data(), collations.data(), nulls_first.data(), work_mem,
                                 nullptr, bound > 0 ? TUPLESORT_ALLOWBOUNDED : TUPLESORT_NONE);
    if (bound > 0) tuplesort_set_bound(sort_, static_cast<int64>(bound));
  });
  for (const Entry& queued : std::exchange(queue_, {})) {
    TupleTableSlot* row = pg([&] { return ExecStoreMinimalTuple(queued.row, out_, true); });
    moved(row);
    add(row);
  }
}

void Ranking::end_sort() {
  pg([&] { tuplesort_performsort(sort_); });
}

bool Ranking::comes_after(const Entry& a, const Entry& b) {
  if (plan_.key_count == 0) return false;
  int order = compare(a.first_key, b.first_key, keys_[0]);
  for (size_t i = 1; order == 0 && i < plan_.key_count; ++i) {
    order = pg([&] {
      return compare(column_of(a.row, i, columns_), column_of(b.row, i, columns_), keys_[i]);
    });
  }
  return order > 0;
}

}  // namespace pgexact::node
