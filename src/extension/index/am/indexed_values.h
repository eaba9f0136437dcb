// Fetches rows for a plain index scan, and computes the indexed value of each.
//
// It holds one row at a time, and may keep buffers pinned between rows. Call close() at the end;
// after an error, the abort releases them.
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
  // The fetched row's indexed value. It lives in row_memory() until the next call.
  NullableDatum value();
  MemoryContext row_memory() const { return row_memory_; }

  // Call before returning to the executor, to close the TOAST table.
  void end_run();

  const RowFetcher& rows() const { return rows_; }
  void close();

 private:
  IndexScanDesc scan_;
  size_t column_;  // of the index: the vector
  MemoryContext row_memory_ = nullptr;
  RowFetcher rows_;
  TupleTableSlot* slot_ = nullptr;
  ToastReader toast_;
  size_t run_length_ = 0;
  // For an index on an expression.
  ExprState* expression_ = nullptr;
  EState* executor_ = nullptr;
};

}  // namespace pgexact::index
