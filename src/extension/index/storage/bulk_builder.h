// Adds rows to an index that is being built, many new pages at a time. Several processes may each
// have one for the same index: only the claim of the pages holds the metapage's lock.
#pragma once

#include "extension/index/storage/row_writer.h"

namespace pgexact::index {

class BulkBuilder {
 public:
  BulkBuilder(Relation index, LWLock& filling)
      : index_(index), filling_(filling), segments_(index, &filling), singles_(index, &filling) {}

  // A bad vector raises an error and leaves the index as it was. Its value must be detoasted. Rows
  // of one length must come together, from all the processes.
  void add(const ItemPointerData& tid, const IndexedRow& row);
  // Stores the rows that still wait for their pages.
  void flush();

 private:
  struct Waiting {
    Tid tid;
    Rows vectors;
    size_t first_slot;  // in the batch
    std::array<uint64_t, max_filter_columns> filter_values;
  };

  size_t batch_slots(const format::Layout& layout) const;
  void watch_for_drift();
  void claim(const Locked& metapage, size_t pages);
  void fill(const format::Meta& meta, format::CodePageId first);
  void store_filter_values(const format::Meta& meta, format::CodePageId first) const;

  Relation index_;
  LWLock& filling_;
  Columns columns_ = columns_of(index_);
  SegmentWriter segments_;
  RowWriter singles_;  // for the rows that no batch takes
  OwnedContext batch_memory_;
  std::vector<Waiting> batch_;
  size_t slots_ = 0;       // that the batch takes
  size_t pages_seen_ = 0;  // in the index, when the last batch was stored
};

}  // namespace pgexact::index
