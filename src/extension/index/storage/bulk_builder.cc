#include "extension/index/storage/bulk_builder.h"

extern "C" {
#include <utils/datum.h>
}

namespace pgexact::index {

// Early batches are small, since the centre is reviewed only between them.
size_t BulkBuilder::batch_slots(const format::Layout& layout) const {
  constexpr size_t most_pages = 64;
  const size_t pages = std::min({pages_seen_ / 4, most_pages, format::max_tokens / layout.rows});
  return std::max<size_t>(pages, 1) * layout.rows;
}

void BulkBuilder::add(const ItemPointerData& tid, const IndexedRow& row) {
  if (!row.vector) return singles_.add(tid, row);
  const Datum value = *row.vector;
  const auto [vectors, is_zero] = storable_vectors(value, columns_);
  const Codec& codec = segments_.codec_for(vectors.shape.dims);
  const format::Layout layout(codec.row_size(), columns_.value_count);
  const size_t slots = codec.slots_for(vectors);
  if (slots_ + slots > batch_slots(layout)) flush();
  if (is_zero || layout.pages > 1 || slots > batch_slots(layout)) {
    singles_.add(tid, row);
    if (codec.spec().spans_slots()) pages_seen_ += slots / layout.rows;
    return;
  }
  const InContext for_batch(batch_memory_.get());
  const Datum copy = pg([&] { return datumCopy(value, false, -1); });
  batch_.push_back({stored_tid(tid),
                    unchecked_vectors(copy, columns_.format, columns_.codec.metric), slots_,
                    row.filter_values});
  slots_ += slots;
}

// Shows the batch's last rows to the watch, for as long as they lean together.
void BulkBuilder::watch_for_drift() {
  const Codec& codec = segments_.codec_for(batch_[0].vectors.shape.dims);
  if (codec.spec().spans_slots()) return;
  const EncodedBuffer encoded(codec.row_size(), 1);
  DriftWatch& watch = segments_.drift();
  for (size_t i = 1; i <= std::min(batch_.size(), DriftWatch::sample_rows + 1); ++i) {
    if (!segments_.encode_early(batch_[batch_.size() - i].vectors, encoded.space())) return;
    watch.note(codec, encoded.rows());
    if (i > 1 && watch.run() == 1) return;
  }
}

void BulkBuilder::flush() {
  if (batch_.empty()) return;
  check_interrupts();
  watch_for_drift();
  const Locked metapage = segments_.lock();
  segments_.end_with_length_of(metapage, batch_[0].vectors[0]);
  segments_.follow_drift(metapage, batch_.back().vectors[0]);
  segments_.review_centre(metapage, batch_[0].vectors[0]);
  const format::Meta& live = meta_in(metapage);
  const format::CodePageId first{live.segment_count - 1, live.code_pages(live.segment_count - 1)};
  claim(metapage, divide_up(slots_, live.layout(live.dims()).rows));
  const format::Meta meta = live;
  pg([&] { LWLockAcquire(&filling_, LW_SHARED); });
  metapage.release();
  fill(meta, first);
  pg([&] { LWLockRelease(&filling_); });

  if (meta.filter_columns > 0) store_filter_values(meta, first);
  pages_seen_ = meta.blocks;
  batch_.clear();
  batch_memory_.reset();
  slots_ = 0;
}

// The WAL has the claim before the pages, but nothing uses an index whose build was cut short.
void BulkBuilder::claim(const Locked& metapage, size_t pages) {
  const format::Meta& meta = meta_in(metapage);
  const format::Layout layout = meta.layout(meta.dims());
  const size_t segment = meta.segment_count - 1;
  for (uint64_t rows = batch_.size(); pages > 0; rows = 0) {
    segments_.open_run(metapage);
    const size_t first = meta.code_pages(segment);
    const size_t count = layout.run_pages == 0
                             ? pages
                             : std::min(pages, layout.run_pages - first % layout.run_pages);
    extend_to(index_, meta.blocks + static_cast<uint32_t>(count));
    Edit edit(index_);
    format::MetaBody& body = edit.change(metapage).meta_body();
    for (size_t i = 0; i < count; ++i) {
      body.meta.open_code_page = body.meta.blocks++;
      count_change(body, body.meta.open_code_page);
    }
    body.meta.rows += rows;
    body.meta.rows_added += rows;
    edit.commit();
    pages -= count;
  }
}

void BulkBuilder::fill(const format::Meta& meta, format::CodePageId first) {
  const format::Layout layout = meta.layout(meta.dims());
  const Centre& centre = segments_.centre_of(meta, first.segment);
  const Codec& codec = segments_.codec_for(meta.dims());
  const EncodedBuffer encoded(layout.size, slots_);
  std::vector<Tid> tids(slots_);
  for (const Waiting& row : batch_) {
    codec.encode_rows(centre, row.vectors, encoded.space().from(row.first_slot));
    tids[row.first_slot] = row.tid;
  }
  for (size_t i = 0; i * layout.rows < slots_; ++i) {
    const Range slots = Range{i * layout.rows, layout.rows}.within({0, slots_});
    const Locked locked = Locked::cleared(index_, block_of(meta, {first.segment, first.index + i}));
    clear_page(BufferGetPage(locked.buffer()));
    locked.page().initialise(format::Kind::codes);
    locked.page().tag().change = meta.change;
    const format::Page::Codes codes = locked.page().codes(layout);
    codec.mark_free(codes.rows, layout.rows);
    codes.rows.store(encoded.rows().slice(slots));
    std::copy_n(&tids[slots.first], slots.count, codes.tids);
    log_page(index_, locked);
    locked.release();
  }
}

void BulkBuilder::store_filter_values(const format::Meta& meta, format::CodePageId first) const {
  const format::Layout layout = meta.layout(meta.dims());
  const size_t start = first.index * layout.rows;
  for (auto row = batch_.begin(); row != batch_.end();) {
    const size_t run = (start + row->first_slot) / layout.run_slots();
    const Locked filters(index_, filter_place(meta, {first.segment, run * layout.run_pages}).block,
                         BUFFER_LOCK_EXCLUSIVE);
    Edit edit(index_);
    const format::Page page = edit.change(filters);
    for (; row != batch_.end() && (start + row->first_slot) / layout.run_slots() == run; ++row) {
      set_filter_values(page, layout, (start + row->first_slot) % layout.run_slots(),
                        std::span(row->filter_values).first(meta.filter_columns));
    }
    edit.commit();
    filters.release();
  }
}

}  // namespace pgexact::index
