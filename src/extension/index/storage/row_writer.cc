#include "extension/index/storage/row_writer.h"

#include "extension/index/storage/spare_pages.h"

#include <algorithm>
#include <unordered_map>

#include "extension/index/storage/index_reader.h"

extern "C" {
#include <storage/indexfsm.h>
}

namespace pgexact::index {
namespace {

using format::Kind;
using format::Layout;
using format::Meta;

// A long row must not use up the free space map for the short ones.
constexpr size_t most_misses = 8;

// The page of the latest insert, unless that was for another length than this segment's.
uint32_t open_page_of(const Meta& meta, size_t segment) {
  format::CodePageId page{};
  const bool is_other = find_code_page(meta, meta.open_code_page, page) &&
                        meta.segments[page.segment].dims != meta.segments[segment].dims;
  const size_t pages = meta.code_pages(segment);
  return is_other && pages > 0 ? block_of(meta, {segment, pages - 1}) : meta.open_code_page;
}

}  // namespace

CheckedVectors storable_vectors(Datum value, const Columns& columns) {
  const CheckedVectors checked = read_vectors(value, columns.format, columns.codec.metric);
  if (checked.rows.count <= format::max_tokens) return checked;
  throw SqlError{
      ERRCODE_PROGRAM_LIMIT_EXCEEDED,
      "an indexed document cannot have more than " + std::to_string(format::max_tokens) + " tokens",
      "This one has " + std::to_string(checked.rows.count) + "."};
}

RowWriter& RowWriter::for_inserts(Relation index) {
  constexpr size_t most_writers = 256;
  static std::unordered_map<Oid, RowWriter> writers;
  if (writers.size() > most_writers) writers.clear();
  RowWriter& writer = writers.try_emplace(RelationGetRelid(index), index).first->second;
  writer.segments_.reopen(index);
  return writer;
}

void RowWriter::add(const ItemPointerData& tid, const IndexedRow& given) {
  if (!given.vector) {
    const Locked metapage = segments_.lock();
    add_uncoded(metapage, {stored_tid(tid), format::Uncoded::null});
    metapage.release();
    return;
  }
  const auto [vectors, is_zero] = storable_vectors(*given.vector, columns_of(index()));
  if (!is_zero) return add_coded({stored_tid(tid), vectors, given.filter_values});
  const Locked metapage = segments_.lock();
  add_uncoded(metapage, {stored_tid(tid), format::Uncoded::zero_vector});
  metapage.release();
}

void RowWriter::add_coded(const Row& row) {
  codec_ = &segments_.codec_for(row.vectors.shape.dims);
  const EncodedBuffer encoded(codec_->row_size(), codec_->slots_for(row.vectors));
  const bool has_slot = next_slot_.is_for(dims()) && !codec_->spec().spans_slots();
  const uint32_t block = has_slot ? next_slot_.block() : choose_page(row.vectors);
  const std::optional<CentreId> expected = segments_.encode_early(row.vectors, encoded.space());
  const bool may_be_quick =
      has_slot && expected && segments_.drift().run() < DriftWatch::sample_rows;
  if (!may_be_quick ||
      !next_slot_.try_store(segments_, *expected, encoded.rows(), row.tid, row.filter_values))
    add_slowly(row, encoded, expected, block);
  ++rows_written_;
  segments_.drift().note(*codec_, encoded.rows().slice({0, 1}));
}

// A row of several pages takes a WAL record for each. If it is cut short, its transaction fails,
// and VACUUM finds what there is of it by the first.
void RowWriter::add_slowly(const Row& row, const EncodedBuffer& encoded,
                           std::optional<CentreId> expected, uint32_t block) {
  const size_t slots = encoded.rows().count;
  const Locked metapage = lock_with_room(row.vectors, block);
  const Meta& meta = meta_in(metapage);
  const Layout layout = meta.layout(dims());
  const uint32_t blocks_before = meta.blocks;
  const size_t first = choose_slots(metapage, row.vectors, block);
  Piece piece{{meta.segment_count - 1, meta.code_pages(meta.segment_count - 1)}, 0, {}, &row};
  if (first < meta.slots()) find_slot(meta, first, piece.page, piece.place);
  const Centre& centre = segments_.centre_of(meta, piece.page.segment);
  if (expected != CentreId{meta.build_id, piece.page.segment})
    codec_->encode_rows(centre, row.vectors, encoded.space());
  for (size_t done = 0; done < slots;) {
    piece.slots = encoded.rows().slice(Range{done, layout.rows - piece.place}.within({0, slots}));
    if (piece.page.index < meta.code_pages(piece.page.segment)) {
      add_to_code_page(metapage, piece);
    } else {
      add_to_new_code_page(metapage, piece);
    }
    done += piece.slots.count;
    piece = {{piece.page.segment, piece.page.index + 1}, 0, {}, nullptr};
  }
  const uint32_t blocks = meta.blocks;
  metapage.release();
  if (blocks > blocks_before && segments_.is_crowded()) extend_ahead(index(), blocks);
}

// Returns the metapage, once the last segment has the vectors' length or the block has room.
Locked RowWriter::lock_with_room(const Rows& vectors, uint32_t& block) {
  for (bool has_spare_pages = false;;) {
    const Locked metapage = segments_.lock();
    const Meta& meta = meta_in(metapage);
    segments_.wait_for_claimed_pages();
    if (meta.dims() == dims() || find_room(meta, block, codec_->slots_for(vectors)))
      return metapage;
    if (has_spare_pages || !meta.latest_segment_of(dims()) ||
        meta.segment_count == format::max_segments) {
      segments_.end_with_length_of(metapage, vectors[0]);
      return metapage;
    }
    const size_t segment_count = meta.segment_count;
    metapage.release();
    block = choose_page(vectors);
    has_spare_pages = block == 0;
    if (has_spare_pages) add_spare_pages(segments_, segment_count);
  }
}

// Writers that wait for each other take a page each. One that may soon be gone does not, since it
// would leave its page nearly empty.
bool RowWriter::wants_own_page(const Meta& meta) const {
  return segments_.is_crowded() && !codec_->spec().spans_slots() &&
         rows_written_ >= 2 * meta.layout(dims()).rows;
}

// Looks for a block with room, without the metapage's lock, and takes up its centre. Free slots
// around a centre that the rows have left are passed over, since bounds there would be loose.
uint32_t RowWriter::choose_page(const Rows& vectors) {
  const Meta meta = read_meta(index());
  const std::optional<size_t> latest = meta.latest_segment_of(dims());
  if (!latest || meta.codec(dims()) != codec_->spec()) return 0;
  segments_.wait_for_claimed_pages();
  const size_t last = *latest;
  const size_t count = codec_->slots_for(vectors);
  std::array<std::optional<bool>, format::max_segments> suitable{};
  suitable.at(last) = true;
  const auto is_suitable = [&](size_t segment) {
    std::optional<bool>& known = suitable.at(segment);
    const IndexReader reader(index(), meta);
    if (!known) known = suits(*codec_, vectors[0], reader.centre(segment), reader.centre(last));
    return *known;
  };
  size_t segment = last;
  uint32_t chosen = 0;
  size_t earliest = SIZE_MAX;  // of the room that goes on past the index's end
  uint32_t block = wants_own_page(meta) ? 0 : open_page_of(meta, last);
  for (size_t misses = 0; block != InvalidBlockNumber && misses <= most_misses;) {
    check_interrupts();
    format::CodePageId page{};
    const bool may_do = find_code_page(meta, block, page) &&
                        meta.segments[page.segment].dims == dims() && is_suitable(page.segment);
    const size_t first = may_do ? find_room(meta, block, count).value_or(SIZE_MAX) : SIZE_MAX;
    if (first < earliest) {
      earliest = first;
      chosen = block;
      segment = page.segment;
      if (first + count <= meta.slots()) break;
    }
    if (count > 1) ++misses;
    block = take_free_block(index(), meta, dims());
  }
  // The next row may have another length, and this writer then forgets the page.
  if (chosen != 0 && meta.has_several_lengths()) pg([&] { RecordFreeIndexPage(index(), chosen); });
  segments_.centre_of(meta, segment);
  return chosen;
}

// Returns the first. They may go on past the index's last.
size_t RowWriter::choose_slots(const Locked& metapage, const Rows& vectors, uint32_t block) {
  const Meta& meta = meta_in(metapage);
  const size_t count = codec_->slots_for(vectors);
  if (meta.dims() != dims()) return find_room(meta, block, count).value();
  if (segments_.follow_drift(metapage, vectors[0])) block = 0;
  const size_t segments = meta.segment_count;
  std::optional<size_t> first = find_room(meta, block, count);
  if (!first && !wants_own_page(meta) &&
      meta.open_code_page >= meta.first_block(meta.segment_count - 1))
    first = find_room(meta, meta.open_code_page, count);
  if (first && *first + count <= meta.slots()) return *first;
  segments_.review_centre(metapage, vectors[0]);
  return first && meta.segment_count == segments ? *first : meta.slots();
}

// The start of the first free slots that begin in this block, and are so many or reach the index's
// end. The block is a hint: the free space map is not logged, and may name any page.
std::optional<size_t> RowWriter::find_room(const Meta& meta, uint32_t block, size_t count) const {
  format::CodePageId page{};
  if (!find_code_page(meta, block, page) || meta.segments[page.segment].dims != dims()) return {};
  const Layout layout = meta.layout(dims());
  size_t slot = meta.segments[page.segment].first_slot + page.index * layout.rows;
  const size_t page_end = slot + layout.rows;
  size_t first = slot;
  for (; first < page_end && page.index < meta.code_pages(page.segment); ++page.index) {
    const Locked locked(index(), block_of(meta, page), BUFFER_LOCK_SHARE);
    if (locked.page().tag().kind == Kind::list) {
      slot += layout.rows;
      first = slot;
    } else {
      const format::Page::Codes codes = locked.page().codes(layout);
      for (size_t place = 0; place < layout.rows && slot - first < count; ++place) {
        ++slot;
        if (!codes.is_free(place, *codec_)) first = slot;
      }
    }
    locked.release();
    if (slot - first == count) return first;
  }
  const bool is_last = page.segment + 1 == meta.segment_count;
  return first < page_end && is_last ? std::optional(first) : std::nullopt;
}

void RowWriter::add_to_code_page(const Locked& metapage, const Piece& piece) {
  const Meta& meta = meta_in(metapage);
  const uint32_t block = block_of(meta, piece.page);
  const Locked head(index(), block, BUFFER_LOCK_EXCLUSIVE);
  std::optional<Locked> tail;
  if (meta.layout(dims()).pages > 1) tail.emplace(index(), block + 1, BUFFER_LOCK_EXCLUSIVE);
  Edit edit(index());
  const format::Page page = edit.change(head);
  store(edit, metapage, page, tail ? edit.change(*tail).overflow() : nullptr, piece);
  if (tail) tail->release();
  head.release();
}

void RowWriter::add_to_new_code_page(const Locked& metapage, const Piece& piece) {
  segments_.open_run(metapage);
  const Meta& meta = meta_in(metapage);
  const NewCodePage added(index(), meta);
  Edit edit(index());
  std::byte* overflow = added.claim(edit, edit.change(metapage).meta_body().meta);
  const format::Page page = edit.overwrite(added.head);
  const Layout layout = meta.layout(meta.dims());
  page.initialise(Kind::codes);
  codec_->mark_free(page.codes(layout).rows, layout.rows);
  store(edit, metapage, page, overflow, piece);
  added.release();
}

void RowWriter::store(Edit& edit, const Locked& metapage, const format::Page& page,
                      std::byte* overflow, const Piece& piece) {
  format::MetaBody& body = edit.change(metapage).meta_body();
  const Layout layout = body.meta.layout(dims());
  const format::Page::Codes to = page.codes(layout);
  EncodedRows in_page = piece.slots;
  in_page.size.code = layout.head_codes;
  to.rows.from(piece.place).store(in_page);
  if (overflow != nullptr)
    std::ranges::copy(piece.slots.code_bytes().subspan(layout.head_codes), overflow);
  body.meta.open_code_page = page.block();
  count_change(body, page);
  std::optional<Locked> filters;
  if (piece.row != nullptr) {
    to.tids[piece.place] = piece.row->tid;
    ++body.meta.rows;
    ++body.meta.rows_added;
  }
  if (piece.row != nullptr && body.meta.filter_columns > 0) {
    const format::FilterPlace start = filter_place(body.meta, piece.page);
    filters.emplace(index(), start.block, BUFFER_LOCK_EXCLUSIVE);
    set_filter_values(edit.change(*filters), layout, start.row + piece.place,
                      piece.row->filter_values.first(body.meta.filter_columns));
  }
  edit.commit();
  if (filters) filters->release();
  next_slot_.look_after(index(), body.meta, piece.page, to, piece.place);
}

void RowWriter::add_uncoded(const Locked& metapage, format::ListEntry entry) {
  std::optional<Locked> last;
  for (uint32_t block = meta_in(metapage).open_list; block != 0;
       block = last->page().next_list_block()) {
    if (last) last->release();
    last.emplace(index(), block, BUFFER_LOCK_EXCLUSIVE);
    const std::span<const format::ListEntry> entries = last->page().entries();
    const auto free =
        std::ranges::find_if(entries, [](const auto& one) { return !one.tid.used(); });
    if (free == entries.end()) continue;
    Edit edit(index());
    if (block != meta_in(metapage).open_list)
      edit.change(metapage).meta_body().meta.open_list = block;
    edit.change(*last).entries()[static_cast<size_t>(free - entries.begin())] = entry;
    edit.commit();
    last->release();
    return;
  }
  // A list page takes the place of a code page and its overflow page, so that slots can be counted
  // from block numbers.
  segments_.open_run(metapage);
  const NewCodePage added(index(), meta_in(metapage));
  Edit edit(index());
  Meta& meta = edit.change(metapage).meta_body().meta;
  added.claim(edit, meta);
  const format::Page page = edit.overwrite(added.head);
  page.initialise(Kind::list);
  page.entries()[0] = entry;
  meta.open_list = page.block();
  (last ? edit.change(*last).tag().next : meta.first_list) = page.block();
  edit.commit();
  added.release();
  if (last) last->release();
}

}  // namespace pgexact::index
