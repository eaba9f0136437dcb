// Adds rows to an index, for inserts and for the build alike.
#pragma once

#include <optional>

#include "extension/index/storage/pages.h"

namespace pgexact::index {

class RowWriter {
 public:
  // A build passes its ring of buffers, and is not logged row by row.
  RowWriter(Relation index, Relation table, BufferAccessStrategy build_ring = nullptr)
      : index_(index), table_(table), build_ring_(build_ring) {}

  // `value` is empty for NULL. Raises the errors of SQL functions for a bad vector. A row that only
  // old snapshots can see (not `alive`) may have other dimensions than the rest.
  void add(const ItemPointerData& tid, std::optional<Datum> value, bool alive = true);

 private:
  struct Row {
    format::Tid tid;
    const Vector& vector;
  };

  Locked lock_for(const Vector& vector, bool alive);
  void add_coded(const Locked& metapage, const Row& row);
  bool add_to_code_page(const Locked& metapage, uint32_t block, const Row& row);
  void add_to_new_code_page(const Locked& metapage, const Row& row);
  void store(Edit& edit, const Locked& metapage, const format::Page& page, int8_t* overflow,
             size_t segment, size_t place, const Row& row);
  void add_uncoded(const Locked& metapage, format::ListEntry entry);
  void review_centre(const Locked& metapage, const Vector& next);
  void open_segment(const Locked& metapage, const Centre& centre);
  const Centre& centre_of(const format::Meta& meta, size_t segment);
  Edit begin_edit() const { return {index_, build_ring_ == nullptr}; }

  Relation index_;
  Relation table_;
  BufferAccessStrategy build_ring_;
  Centre centre_;
  std::optional<size_t> centre_segment_;
  std::vector<int8_t> codes_;
};

}  // namespace pgexact::index
