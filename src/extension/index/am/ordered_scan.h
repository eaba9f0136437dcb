// What a plain index scan does between two rescans: a search whose sort keys are the distances that
// the scan's ORDER BY operators give.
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
  std::vector<ScanKeyData> keys_;  // those that tell rows apart
  Vector query_{};                 // of the first
  TupleTableSlot* ranked_ = nullptr;
  ItemPointerData tid_{};
  size_t verified_ = 0;
  std::optional<Passes> passes_;
  std::optional<Ranking> ranking_;
  std::optional<Search> search_;

  // With no such key.
  size_t next_slot_ = 0;
  UncodedRows zeros_{index_, Uncoded::zero_vector};
  UncodedRows nulls_{index_, Uncoded::null};
};

}  // namespace pgexact::index
