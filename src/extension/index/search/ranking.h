// Verified rows in the order of their sort keys: a priority queue during a search of the index, and
// a tuplesort after a fallback.
//
// A row goes in as a tuple slot of its sort keys, its distance and its TID. The first key is a
// number, in its usual order. Call clear() at the end; after an error, the abort cleans up.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "extension/pg/boundary.h"
#include "search/interval.h"

extern "C" {
#include <executor/tuptable.h>
#include <utils/sortsupport.h>
#include <utils/tuplesort.h>
}

namespace pgexact::index {

struct SortKey {
  Oid order;  // an operator
  Oid collation;
  bool descending;
  bool nulls_first;
};

// A row of a search's result.
struct Hit {
  ItemPointerData tid;
  NullableDatum distance;
};

Hit hit_of(TupleTableSlot* ranked);

class Ranking {
 public:
  // With no keys, rows come out in any order. What it allocates lives in the current memory
  // context.
  Ranking(std::span<const SortKey> keys, TupleDesc columns);

  void add(TupleTableSlot* ranked);
  std::optional<Hit> take();
  void clear();

  bool has_order() const { return !keys_.empty(); }
  // Of the first key.
  SortOrder order() const { return order_; }
  // Whether the queue has so many rows that precede every row whose first key has this place or a
  // later.
  bool has_rows_before(uint64_t place, size_t count = 1) const;
  // The place of the queue's row that has so many before it, if there is one.
  std::optional<uint64_t> place_at(size_t rank) const;
  bool outgrew_work_mem() const { return bytes_ > static_cast<size_t>(work_mem) * 1024; }

  // Between these two calls, rows go to a sort that keeps the first `bound`, or all if that is 0.
  // Queued rows move into the sort first, and `moved` is called for each.
  void begin_sort(size_t bound, const std::function<void(ItemPointerData)>& moved);
  void end_sort();

 private:
  // Packed, since many rows may tie.
  struct Entry {
    double first_key;  // or the nearest to it
    Datum distance;
    MinimalTuple row;  // null if the key is a float8, and there are no later ones
    ItemPointerData tid;
    bool key_is_null;
    bool distance_is_null;
  };

  uint64_t place_of(const Entry& entry) const;
  bool comes_after(const Entry& a, const Entry& b);
  bool may_stay_in_sort(TupleTableSlot* ranked);
  TupleTableSlot* slot_for(const Entry& entry);

  std::vector<SortKey> keys_;
  TupleDesc columns_;
  Oid key_type_;
  SortOrder order_;
  MemoryContext memory_ = nullptr;
  TupleTableSlot* out_ = nullptr;
  std::vector<SortSupportData> comparators_;
  std::vector<Entry> queue_;  // a heap
  size_t bytes_ = 0;
  Tuplesortstate* sort_ = nullptr;
  size_t sort_bound_ = 0;
  std::vector<uint64_t> best_places_;  // a heap of so many of the sort's first
};

}  // namespace pgexact::index
