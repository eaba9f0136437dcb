// Fetches rows for a plain index scan, and computes the indexed value of each.
//
// Call close() at the end; after an error, the abort does.
#pragma once

#include "extension/pg/row_fetcher.h"
#include "extension/pg/toast_reader.h"

extern "C" {
#include <nodes/execnodes.h>
}

namespace pgexact::index {

class IndexedValues {
 public:
  // What it allocates lives in the current memory context.
  explicit IndexedValues(IndexScanDesc scan);

  // False if the scan's snapshot sees no row there.
  bool fetch(ItemPointerData tid);
  // That row's value. It lives in row_memory(), until the next row's.
  NullableDatum value();
  MemoryContext row_memory() const { return row_memory_; }

  // Call before returning to the executor, since the TOAST table may have been kept open.
  void end_run();

  const RowFetcher& rows() const { return rows_; }
  void close();

 private:
  IndexScanDesc scan_;
  MemoryContext row_memory_ = nullptr;
  RowFetcher rows_;
  TupleTableSlot* slot_ = nullptr;
  ToastReader toast_;
  size_t run_length_ = 0;
  // For an index on an expression.
  IndexInfo* info_ = nullptr;
  EState* executor_ = nullptr;
};

}  // namespace pgexact::index
