// Finishes a search as the plan without the index would: it filters the table, verifies each row
// that passes, and sorts them.
//
// It takes over the rows that the search has queued, and skips those that it has dealt with, so no
// row is returned twice and no volatile filter runs twice for a row. It borrows the ScanContext.
// Call close() at the end; after an error, the abort cleans up.
#pragma once

#include "extension/executor/filtered_rows.h"
#include "extension/executor/ways.h"

namespace pgexact::node {

class Fallback {
 public:
  enum class Order { sorted, any };

  // `done` lists the rows that the search returned, or that a volatile condition rejected.
  Fallback(ScanContext& scan, Way way, Order order, std::vector<ItemPointerData> done);

  std::optional<Hit> next();
  void close() { filtered_.close(); }
  Way way() const { return way_; }
  size_t rows_verified() const { return verified_; }

 private:
  void begin(size_t sort_bound);
  TupleTableSlot* next_passing();
  std::optional<Hit> next_sorted();
  std::optional<Hit> next_from_workers();

  ScanContext& scan_;
  Way way_;
  FilteredRows filtered_;
  Order order_;
  std::vector<ItemPointerData> done_;
  std::vector<ItemPointerData> skipped_;  // of the workers' rows; sorted
  size_t verified_ = 0;

  bool fills_sort_ = false;
  size_t sort_bound_ = 0;  // 0 if the sort keeps every row
  size_t sorted_ = 0;
  size_t taken_ = 0;
};

}  // namespace pgexact::node
