#include "extension/index/storage/tids.h"

#include <algorithm>

namespace pgexact::index {

void SlotTids::prefetch(size_t slot) const {
  format::CodePageId unit{};
  size_t row = 0;
  if (!find_slot(meta_, slot, unit, row)) return;
  const format::Layout layout(meta_.segments[unit.segment].dims);
  guesses_.prefetch(
      block_of(meta_, unit),
      format::body_offset + layout.rows * sizeof(RowCoefficients) + row * sizeof(format::Tid));
}

std::optional<ItemPointerData> SlotTids::at(size_t slot) const {
  format::CodePageId unit{};
  size_t row = 0;
  if (!find_slot(meta_, slot, unit, row)) return {};
  const uint32_t block = block_of(meta_, unit);
  const Buffer pinned = pg([&] {
    Buffer buffer = BufferGuesses::lookup_is_due() ? InvalidBuffer : guesses_.pin(block);
    if (buffer == InvalidBuffer) {
      buffer = ReadBuffer(index_, block);
      guesses_.remember(block, buffer);
    }
    return buffer;
  });
  const Locked locked(pinned, block, BUFFER_LOCK_SHARE);
  format::Tid tid{};
  if (locked.page().tag().kind != format::Kind::list) {
    tid = locked.page().codes(format::Layout(meta_.segments[unit.segment].dims)).tids[row];
  }
  locked.release();
  if (!tid.used()) return {};
  return heap_tid(tid, block);
}

ListedTids::ListedTids(Relation index, const format::Meta& meta, format::Uncoded reason)
    : index_(index),
      reason_(reason),
      block_(reason == format::Uncoded::null || meta.metric == Metric::cosine ? meta.first_list
                                                                              : 0) {}

std::optional<ItemPointerData> ListedTids::next() {
  while (from_page_.empty()) {
    if (block_ == 0) return {};
    check_interrupts();
    block_ = read_list(index_, block_, reason_, from_page_);
    std::ranges::reverse(from_page_);
  }
  const ItemPointerData tid = from_page_.back();
  from_page_.pop_back();
  return tid;
}

}  // namespace pgexact::index
