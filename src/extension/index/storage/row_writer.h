// Adds one row at a time to an index, and hides the page format.
//
// It holds the metapage's lock while it stores a row, so writers take turns. It finds a page and
// encodes the row before its turn, and reuses free slots if it knows of enough together.
#pragma once

#include "extension/index/storage/next_slot.h"

namespace pgexact::index {

// For a bad value, raises the error that the SQL functions do.
CheckedVectors storable_vectors(Datum value, const Columns& columns);

class RowWriter {
 public:
  explicit RowWriter(Relation index, LWLock* filling = nullptr) : segments_(index, filling) {}

  // The backend's writer for that index, which keeps its centre and its page from one statement to
  // the next. It is valid until the next call.
  static RowWriter& for_inserts(Relation index);

  // A bad vector leaves the index as it was.
  void add(const ItemPointerData& tid, const IndexedRow& given);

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

  Relation index() const { return segments_.index(); }
  void add_coded(const Row& row);
  void add_slowly(const Row& row, const EncodedBuffer& encoded, std::optional<CentreId> expected,
                  uint32_t block);
  size_t dims() const { return codec_->spec().dims; }
  Locked lock_with_room(const Rows& vectors, uint32_t& block);
  uint32_t choose_page(const Rows& vectors);
  bool wants_own_page(const format::Meta& meta) const;
  size_t choose_slots(const Locked& metapage, const Rows& vectors, uint32_t block);
  std::optional<size_t> find_room(const format::Meta& meta, uint32_t block, size_t count) const;
  void add_to_code_page(const Locked& metapage, const Piece& piece);
  void add_to_new_code_page(const Locked& metapage, const Piece& piece);
  // Commits the edit.
  void store(Edit& edit, const Locked& metapage, const format::Page& page, std::byte* overflow,
             const Piece& piece);
  void add_uncoded(const Locked& metapage, format::ListEntry entry);

  SegmentWriter segments_;
  const Codec* codec_ = nullptr;  // for the current row's dimensions
  NextSlot next_slot_;
  size_t rows_written_ = 0;
};

}  // namespace pgexact::index
