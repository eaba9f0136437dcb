#include "extension/index/storage/bulk_builder.h"

extern "C" {
#include <utils/datum.h>
}

namespace pgexact::index {

// A batch's pages are all pinned and locked at once. Early batches are small, since the centre is
// reviewed only between them.
size_t BulkBuilder::batch_slots(const format::Layout& layout) const {
  constexpr size_t most_pages = 32;
  const size_t pins = std::min(static_cast<size_t>(NBuffers) / 256, most_pages);
  const size_t pages = std::min({pages_seen_ / 4, pins, format::max_tokens / layout.rows});
  return std::max<size_t>(pages, 1) * layout.rows;
}

void BulkBuilder::add(const ItemPointerData& tid, const IndexedRow& row, Liveness liveness) {
  if (!row.vector || liveness == Liveness::dead) return singles_.add(tid, row, liveness);
  const Datum value = pg([&] { return PointerGetDatum(PG_DETOAST_DATUM(*row.vector)); });
  const auto [vectors, is_zero] = storable_vectors(value, columns_);
  if (!batch_.empty() && batch_[0].vectors.shape.dims != vectors.shape.dims) flush();
  const Codec& codec = segments_.codec_for(vectors.shape.dims);
  const format::Layout layout(codec.row_size(), columns_.filter_count);
  const size_t slots = codec.slots_for(vectors);
  if (slots_ + slots > batch_slots(layout)) flush();
  if (is_zero || layout.pages > 1 || slots > batch_slots(layout)) {
    singles_.add(tid, {value, row.filter_values}, liveness);
    if (codec.spec().spans_slots()) pages_seen_ += slots / layout.rows;
    return;
  }
  const InContext for_batch(batch_memory_.get());
  const Datum copy = pg([&] { return datumCopy(value, false, -1); });
  batch_.push_back(
      {stored_tid(tid), storable_vectors(copy, columns_).rows, slots_, row.filter_values});
  slots_ += slots;
}

void BulkBuilder::flush() {
  if (batch_.empty()) return;
  check_interrupts();
  const Locked metapage = segments_.lock_for(batch_[0].vectors, Liveness::alive);
  segments_.review_centre(metapage, batch_[0].vectors[0]);
  const format::Layout layout = meta_in(metapage).layout(meta_in(metapage).dims());
  const size_t segment = meta_in(metapage).segment_count - 1;
  const format::CodePageId first{segment, meta_in(metapage).code_pages(segment)};
  const std::vector<Locked> pages = claim(metapage, layout);
  const format::Meta meta = meta_in(metapage);
  metapage.release();

  fill(pages, layout, segments_.centre_of(meta, segment));
  if (meta.filter_columns > 0) store_filter_values(meta, first);
  pages_seen_ = meta.blocks;
  batch_.clear();
  batch_memory_.reset();
  slots_ = 0;
}

// Another process that reads one of the pages waits for its lock, and so finds it filled. The WAL
// has the claim before the page, but nothing uses an index whose build was cut short.
std::vector<Locked> BulkBuilder::claim(const Locked& metapage, const format::Layout& layout) {
  std::vector<Locked> pages;
  while (pages.size() * layout.rows < slots_) {
    segments_.open_run(metapage);
    const size_t rows = pages.empty() ? batch_.size() : 0;
    const Locked& added = pages.emplace_back(Locked::unused(index_, meta_in(metapage).blocks));
    clear_page(BufferGetPage(added.buffer()));
    added.page().initialise(format::Kind::codes);
    Edit edit(index_);
    format::MetaBody& body = edit.change(metapage).meta_body();
    count_change(body, added.page());
    body.meta.open_code_page = body.meta.blocks++;
    body.meta.rows += rows;
    body.meta.rows_added += rows;
    edit.commit();
  }
  return pages;
}

void BulkBuilder::fill(std::span<const Locked> pages, const format::Layout& layout,
                       const Centre& centre) {
  const Codec& codec = segments_.codec_for(batch_[0].vectors.shape.dims);
  const EncodedBuffer encoded(layout.size, slots_);
  for (const Waiting& row : batch_) {
    codec.encode_rows(centre, row.vectors, encoded.space().from(row.first_slot));
    pages[row.first_slot / layout.rows].page().codes(layout).tids[row.first_slot % layout.rows] =
        row.tid;
  }
  for (size_t i = 0; i < pages.size(); ++i) {
    const RowSpace space = pages[i].page().codes(layout).rows;
    codec.mark_free(space, layout.rows);
    space.store(encoded.rows().slice(Range{i * layout.rows, layout.rows}.within({0, slots_})));
    log_page(index_, pages[i]);
    pages[i].release();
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
