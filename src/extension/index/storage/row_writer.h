// Puts one row at a time into an index's pages, for both of the writers in writers.h.
//
// It holds the metapage's lock for the whole of a row, so writers take turns. It reuses free slots
// if it knows of enough together, and starts a segment when the dimensions change or the rows have
// drifted.
#pragma once

#include <optional>

#include "extension/index/storage/column.h"
#include "extension/index/storage/pages.h"

namespace pgexact::index {

// A dead row, which only old snapshots can see, may have other dimensions than the live ones.
enum class Liveness { alive, dead };

class RowWriter {
 public:
  // A build passes its ring of buffers, and is then not logged row by row.
  RowWriter(Relation index, Relation table, BufferAccessStrategy build_ring)
      : index_(index), table_(table), build_ring_(build_ring) {}

  void add(const ItemPointerData& tid, const IndexedRow& given, Liveness liveness);

 private:
  struct Row {
    Tid tid;
    Rows vectors;
    std::span<const uint64_t> filter_values;
  };

  // Those of a row's slots that are in one code page.
  struct Piece {
    format::CodePageId page;
    size_t place;
    EncodedRows slots;
    const Row* row;  // null unless the row starts here
  };

  Locked lock_for(const Rows& vectors, Liveness liveness);
  void add_coded(const Locked& metapage, const Row& row);
  size_t choose_slots(const Locked& metapage, const Rows& vectors);
  std::optional<size_t> find_room(const format::Meta& meta, uint32_t block, size_t count) const;
  void add_to_code_page(const Locked& metapage, const Piece& piece);
  void add_to_new_code_page(const Locked& metapage, const Piece& piece);
  // Commits the edit.
  void store(Edit& edit, const Locked& metapage, const format::Page& page, std::byte* overflow,
             const Piece& piece);
  void open_run(const Locked& metapage);
  void add_uncoded(const Locked& metapage, format::ListEntry entry);
  void review_centre(const Locked& metapage, const Vector& next);
  void open_segment(const Locked& metapage, size_t dims, const Centre& centre);
  const Centre& centre_of(const format::Meta& meta, size_t segment);
  Edit begin_edit() const { return {index_, build_ring_ == nullptr}; }

  Relation index_;
  Relation table_;
  BufferAccessStrategy build_ring_;
  std::unique_ptr<const Codec> codec_;  // for the current row's dimensions
  Centre centre_;
  std::optional<size_t> centre_segment_;
};

}  // namespace pgexact::index
