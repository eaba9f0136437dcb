// Computes a candidate's true distances: from its visible heap tuple, through the index's
// expression, with the operator's own function.
#pragma once

#include <span>

#include "extension/pg/row_fetcher.h"
#include "extension/pg/toast_reader.h"

extern "C" {
#include <access/relscan.h>
#include <access/skey.h>
#include <nodes/execnodes.h>
}

namespace pgexact::index {

// Call close() at the end; after an error, the abort does.
class Verifier {
 public:
  // What it allocates lives in the current memory context.
  explicit Verifier(IndexScanDesc scan);

  // Writes a distance for each key. False if the scan's snapshot sees no row there.
  bool distances(ItemPointerData tid, std::span<ScanKeyData> keys, double* out);

  // Between these, the TOAST table stays open, which pays from the third row or so. Nothing may be
  // returned to the executor in between.
  void begin_run() { in_run_ = true; }
  void end_run() {
    toast_.close();
    in_run_ = false;
  }

  const RowFetcher& rows() const { return rows_; }
  void close();

 private:
  Datum indexed_value(bool& is_null);

  IndexScanDesc scan_;
  MemoryContext row_memory_ = nullptr;
  RowFetcher rows_;
  TupleTableSlot* slot_ = nullptr;
  ToastReader toast_;
  bool in_run_ = false;
  // For an index on an expression.
  IndexInfo* info_ = nullptr;
  EState* executor_ = nullptr;
};

}  // namespace pgexact::index
