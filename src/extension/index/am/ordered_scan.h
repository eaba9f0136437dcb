// One search of a plain index scan, from a rescan to the next. Its sort keys are the distances that
// the scan's ORDER BY operators give.
//
// It returns rows in their final order, and never falls back. It raises no error about a row or
// about the query, since the executor has yet to test each row, and may hide it. A row whose
// distance fails is returned at once, and the query's own expression fails if the row is accepted.
//
// The scan must have an MVCC snapshot, and the IndexedValues must outlive this.
#pragma once

#include "extension/index/am/indexed_values.h"
#include "extension/index/search/search.h"

extern "C" {
#include <access/skey.h>
}

namespace pgexact::index {

class OrderedScan final : SearchClient {
 public:
  // What it allocates lives in the current memory context.
  OrderedScan(IndexScanDesc scan, IndexedValues& values);
  ~OrderedScan() override { counters(Operation::index_scan).rows_verified += verified_; }
  OrderedScan(const OrderedScan&) = delete;
  OrderedScan& operator=(const OrderedScan&) = delete;

  std::optional<ItemPointerData> next();

 private:
  QueryCursor first_batch(size_t expected) override;
  bool fetch(ItemPointerData tid) override;
  TupleTableSlot* verify() override;

  std::optional<ItemPointerData> next_without_bounds();
  std::optional<ItemPointerData> next_in_any_order();

  Snapshot snapshot_;
  IndexReader index_;
  IndexedValues& values_;
  Placement placement_{Operation::index_scan};
  Passes passes_{index_};
  std::vector<ScanKeyData> keys_;     // without the NULL ones, under which all rows tie
  std::optional<SearchQuery> query_;  // of the first key, if the index can bound its distances
  TupleTableSlot* ranked_ = nullptr;
  ItemPointerData tid_{};
  size_t verified_ = 0;
  cost::SearchCounts counts_;
  bool has_failed_ = false;  // the last row that was verified
  std::optional<Ranking> ranking_;
  std::optional<Search> search_;

  // Used when there is no search.
  size_t next_slot_ = 0;
  UncodedRows zeros_{index_, Uncoded::zero_vector};
  UncodedRows nulls_{index_, Uncoded::null};
};

}  // namespace pgexact::index
