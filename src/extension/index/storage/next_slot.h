// The slot that a backend's next row is likely to get, and the quick way to put a row there.
//
// It spares most inserts all the work under the metapage's lock but for their WAL record.
#pragma once

#include "extension/index/storage/segment_writer.h"

namespace pgexact::index {

class NextSlot {
 public:
  // Looks for a free slot in a code page, after this one. The caller has it and the metapage
  // locked.
  void look_after(Relation index, const format::Meta& meta, format::CodePageId page,
                  const format::Page::Codes& codes, size_t place);
  void forget() { block_ = 0; }
  bool is_for(size_t dims) const { return block_ != 0 && dims == dims_; }
  uint32_t block() const { return block_; }  // 0 if there is none

  // For a row of one slot and one page. False if the slot or the index is no longer as it was.
  bool try_store(SegmentWriter& segments, CentreId centre, const EncodedRows& row, Tid tid,
                 std::span<const uint64_t> filter_values);

 private:
  void move_past(const format::Page::Codes& codes, size_t place);

  uint32_t block_ = 0;
  size_t place_ = 0;
  size_t dims_ = 0;
  CentreId centre_{};
  size_t segment_count_ = 0;
  size_t filter_columns_ = 0;
  std::optional<format::Layout> layout_;
  format::FilterPlace filters_{};
};

}  // namespace pgexact::index
