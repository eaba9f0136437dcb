#include "extension/index/storage/next_slot.h"

extern "C" {
#include <storage/smgr.h>
}

namespace pgexact::index {

void NextSlot::look_after(Relation index, const format::Meta& meta, format::CodePageId page,
                          const format::Page::Codes& codes, size_t place) {
  block_ = block_of(meta, page);
  centre_ = {meta.build_id, page.segment};
  dims_ = meta.segments[page.segment].dims;
  segment_count_ = meta.segment_count;
  filter_columns_ = meta.filter_columns;
  layout_ = meta.layout(dims_);
  if (filter_columns_ > 0) filters_ = filter_place(meta, page);
  // PostgreSQL forgets this block when the index is truncated or rebuilt.
  pg([&] { RelationSetTargetBlock(index, block_); });
  move_past(codes, place);
}

void NextSlot::move_past(const format::Page::Codes& codes, size_t place) {
  for (place_ = place + 1; place_ < layout_->rows && codes.tids[place_].used();) ++place_;
  if (place_ == layout_->rows) forget();
}

bool NextSlot::try_store(SegmentWriter& segments, CentreId centre, const EncodedRows& row, Tid tid,
                         std::span<const uint64_t> filter_values) {
  Relation index = segments.index();
  if (block_ == 0 || centre != centre_ || RelationGetTargetBlock(index) != block_) return false;
  const Buffer pinned = pg([&] { return ReadBuffer(index, block_); });
  const Locked metapage = segments.lock_unchecked();
  const Locked locked(pinned, block_, BUFFER_LOCK_EXCLUSIVE);
  const format::MetaBody& body = metapage.page().meta_body();
  const format::Meta& meta = body.meta;
  const format::ChangePlaces places = places_of_next_change(body, block_);
  const bool is_as_it_was = meta.build_id == centre_.build_id &&
                            meta.segment_count == segment_count_ && places.ring != nullptr &&
                            locked.page().tag().kind == format::Kind::codes &&
                            !locked.page().codes(*layout_).tids[place_].used();
  if (is_as_it_was) {
    std::array<Difference, 3> changes;
    changes[0].begin(metapage.buffer());
    changes[1].begin(pinned);
    const std::array counts{meta.change + 1, meta.rows + 1, meta.rows_added + 1};
    changes[0].add(&meta.change, std::as_bytes(std::span(counts)));
    changes[0].set(*places.ring, block_);
    changes[0].set(*places.zone, counts[0]);
    const format::Page::Codes codes = locked.page().codes(*layout_);
    changes[1].set(locked.page().tag().change, counts[0]);
    changes[1].add(codes.rows.from(place_).headers, row.header_bytes());
    changes[1].set(codes.tids[place_], tid);
    changes[1].add(codes.rows.from(place_).codes, row.code_bytes());
    std::optional<Locked> filters;
    if (filter_columns_ > 0) {
      changes[2].begin(filters.emplace(index, filters_.block, BUFFER_LOCK_EXCLUSIVE).buffer());
      const uint64_t* values = filters->page().filter_values() + filters_.row + place_;
      for (size_t i = 0; i < filter_columns_; ++i)
        changes[2].set(values[i * layout_->run_slots()], filter_values[i]);
    }
    Difference::commit(index, std::span(changes).first(filters ? 3 : 2));
    if (filters) filters->release();
    move_past(codes, place_);
  }
  metapage.release();
  locked.release();
  return is_as_it_was;
}

}  // namespace pgexact::index
