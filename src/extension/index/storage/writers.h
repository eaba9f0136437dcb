// The two ways of adding rows to an index. Both hide the page format.
//
// A bad vector raises the errors that the SQL functions do, and leaves
// the index as it was.
#pragma once

#include "extension/index/storage/row_writer.h"

namespace pgexact::index {

// Adds rows to a live index. Each is one WAL record, and takes its turn with other writers.
class Inserter {
 public:
  Inserter(Relation index, Relation table) : writer_(index, table, nullptr) {}

  void add(const ItemPointerData& tid, const IndexedRow& row) {
    writer_.add(tid, row, Liveness::alive);
  }

 private:
  RowWriter writer_;
};

// Fills an index whose file is empty, and which nobody else can see yet. It writes through a small
// ring of buffers, and nothing is logged before finish().
class BulkBuilder {
 public:
  BulkBuilder(Relation index, Relation table);

  void add(const ItemPointerData& tid, const IndexedRow& row, Liveness liveness) {
    writer_.add(tid, row, liveness);
  }
  void finish();

  // Writes the fork from which an unlogged index starts again after a crash.
  static void write_init_fork(Relation index);

 private:
  Relation index_;
  BufferAccessStrategy ring_;
  RowWriter writer_;
};

}  // namespace pgexact::index
