// One search of a plain index scan, from a rescan to the next. Its sort keys are the distances that
// the scan's ORDER BY operators give.
//
// It returns rows in their final order, and never falls back. The scan must have an MVCC snapshot,
// and the IndexedValues must outlive this.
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

  void begin_search();
  std::optional<ItemPointerData> next_in_any_order();

  Snapshot snapshot_;
  IndexReader index_;
  IndexedValues& values_;
  Placement placement_{Operation::index_scan};
  std::vector<ScanKeyData> keys_;  // without those under which all rows tie
  Rows query_{};                   // of the first key
  TupleTableSlot* ranked_ = nullptr;
  ItemPointerData tid_{};
  size_t verified_ = 0;
  std::optional<Passes> passes_;
  std::optional<Ranking> ranking_;
  std::optional<Search> search_;

  // Used when keys_ is empty, and any order will do.
  size_t next_slot_ = 0;
  UncodedRows zeros_{index_, Uncoded::zero_vector};
  UncodedRows nulls_{index_, Uncoded::null};
};

}  // namespace pgexact::index
