// Fetches many out-of-line values in a row.
//
// PostgreSQL opens the TOAST table, its index and a scan for every value, which takes longer than
// reading the value. This keeps them open, and when values come in the order in which they were
// stored, it does not even descend the index again.
//
// Measured gain: on 200,000 rows of 768 dimensions, an index build takes 1.36 times as long with
// PostgreSQL's own detoasting, and a knn_join of 100 queries 1.62 times.
#pragma once

#include "extension/pg/boundary.h"

extern "C" {
#include <access/genam.h>
#include <executor/tuptable.h>
}

namespace pgexact {

// Call close() before the current resource owner ends; after an error, the abort cleans up. While
// open, it holds a pin that VACUUM waits for, so do not keep it open for a cursor.
class ToastReader {
 public:
  // What stays open lives in the current memory context.
  ToastReader() : lasting_(CurrentMemoryContext) {}

  // A varlena value, in the current memory context if it was out of line. It may be compressed.
  Datum fetch(Datum value);
  void close();

 private:
  bool open(Oid table);
  bool read_chunks(Oid value, char* out, size_t bytes);
  void seek(Oid value, bool read_on);

  MemoryContext lasting_;
  Relation table_ = nullptr;
  Relation index_ = nullptr;
  IndexScanDesc scan_ = nullptr;
  TupleTableSlot* slot_ = nullptr;
  SnapshotData* snapshot_ = nullptr;
  Oid last_value_ = InvalidOid;
  bool reads_on_ = false;  // the scan goes on past that value's chunks
};

}  // namespace pgexact
