#include "extension/index/storage/row_writer.h"

#include <algorithm>

#include "extension/index/storage/dimensions.h"
#include "extension/index/storage/index_reader.h"

extern "C" {
#include <storage/indexfsm.h>
}

namespace pgexact::index {
namespace {

using format::Kind;
using format::Layout;
using format::Meta;

// A centre is reviewed each time the rows grow by half. New centres may use only some of the
// segments; the rest are kept for changes of dimensions.
constexpr uint64_t first_review = 32;
constexpr size_t most_drift_segments = format::max_segments * 3 / 4;
constexpr size_t review_samples = 63;
// A long row must not use up the free space map for the short ones.
constexpr size_t most_misses = 8;

const Meta& meta_in(const Locked& metapage) { return metapage.page().meta_body().meta; }

Locked lock_metapage(Relation index) {
  const Locked metapage(index, format::meta_block, BUFFER_LOCK_EXCLUSIVE);
  const size_t slots = checked_meta(index, metapage).meta.slots() + format::max_tokens;
  if (slots + format::body_bytes + slot_group <= max_slots) return metapage;
  metapage.release();
  throw SqlError{ERRCODE_PROGRAM_LIMIT_EXCEEDED, "exact index is full", "", "Partition the table."};
}

// The blocks for a new code page, past those in use until claim() adds them to the metapage.
struct NewCodePage {
  NewCodePage(Relation index, const Meta& meta, BufferAccessStrategy ring)
      : head(Locked::unused(index, meta.blocks, ring)) {
    if (meta.layout(meta.dims()).pages > 1) tail = Locked::unused(index, meta.blocks + 1, ring);
  }

  // Returns the overflow area, if there is one.
  std::byte* claim(Edit& edit, Meta& meta) const {
    meta.blocks += tail ? 2 : 1;
    if (!tail) return nullptr;
    const format::Page page = edit.overwrite(*tail);
    page.initialise(Kind::overflow);
    return page.overflow();
  }

  void release() const {
    head.release();
    if (tail) tail->release();
  }

  Locked head;
  std::optional<Locked> tail;
};

}  // namespace

void RowWriter::add(const ItemPointerData& tid, const IndexedRow& given, Liveness liveness) {
  if (!given.vector) {
    const Locked metapage = lock_metapage(index_);
    add_uncoded(metapage, {stored_tid(tid), format::Uncoded::null});
    metapage.release();
    return;
  }
  const Columns columns = columns_of(index_);
  const auto [vectors, is_zero] = read_vectors(*given.vector, columns.format, columns.codec.metric);
  if (vectors.count > format::max_tokens) {
    throw SqlError{ERRCODE_PROGRAM_LIMIT_EXCEEDED,
                   "an indexed document cannot have more than " +
                       std::to_string(format::max_tokens) + " tokens",
                   "This one has " + std::to_string(vectors.count) + "."};
  }
  const Locked metapage = lock_for(vectors, liveness);
  if (is_zero) {
    add_uncoded(metapage, {stored_tid(tid), format::Uncoded::zero_vector});
  } else {
    add_coded(metapage, {stored_tid(tid), vectors, given.filter_values});
  }
  metapage.release();
}

// Returns the metapage, locked, with a last segment of the vector's dimensions.
Locked RowWriter::lock_for(const Rows& vectors, Liveness liveness) {
  const Vector vector = vectors[0];
  const bool alive = liveness == Liveness::alive;
  std::optional<uint64_t> cleared_at;
  while (true) {
    const Locked metapage = lock_metapage(index_);
    const Meta& meta = meta_in(metapage);
    if (codec_ == nullptr || codec_->spec().dims != vector.shape.dims) {
      codec_ = make_codec(meta.codec(vector.shape.dims));
    }
    if (meta.dims() == vector.shape.dims) return metapage;
    if (meta.segment_count >= (alive ? format::max_segments : most_drift_segments)) {
      metapage.release();
      throw SqlError{ERRCODE_PROGRAM_LIMIT_EXCEEDED, "exact index changed dimensions too often", "",
                     "Please REINDEX it."};
    }
    if (meta.dims() == 0 || !alive || cleared_at == meta.change) {
      open_segment(metapage, vector.shape.dims, codec_->first_centre(vector));
      return metapage;
    }
    // Reading the table may take long, so it is done without the metapage's lock.
    const Meta seen = meta;
    metapage.release();
    check_no_other_dimensions(index_, table_, seen, vector.shape);
    cleared_at = seen.change;
  }
}

// A row of several pages takes a WAL record for each. If it is cut short, its transaction fails,
// and VACUUM finds what there is of it by the first.
void RowWriter::add_coded(const Locked& metapage, const Row& row) {
  const Meta& meta = meta_in(metapage);
  const Layout layout = meta.layout(meta.dims());
  const size_t first = choose_slots(metapage, row.vectors);
  Piece piece{{meta.segment_count - 1, meta.code_pages(meta.segment_count - 1)}, 0, {}, &row};
  if (first < meta.slots()) find_slot(meta, first, piece.page, piece.place);
  const size_t slots = codec_->slots_for(row.vectors);
  const EncodedBuffer encoded(layout.size, slots);
  codec_->encode_rows(centre_of(meta, piece.page.segment), row.vectors, encoded.space());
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
}

// Returns the first. They may go on past the index's last.
size_t RowWriter::choose_slots(const Locked& metapage, const Rows& vectors) {
  const Meta& meta = meta_in(metapage);
  const size_t count = codec_->slots_for(vectors);
  const auto fits = [&](std::optional<size_t> first) {
    return first && *first + count <= meta.slots();
  };
  std::optional<size_t> first = find_room(meta, meta.open_code_page, count);
  for (size_t misses = 0; !fits(first) && build_ring_ == nullptr && misses < most_misses;) {
    const BlockNumber block = pg([&] { return GetFreeIndexPage(index_); });
    if (block == InvalidBlockNumber) break;
    const std::optional<size_t> found = find_room(meta, block, count);
    if (fits(found) || (found && (!first || *found < *first))) first = found;
    if (count > 1) ++misses;
  }
  if (fits(first)) return *first;
  const size_t segments = meta.segment_count;
  review_centre(metapage, vectors[0]);
  return first && meta.segment_count == segments ? *first : meta.slots();
}

// The start of the first free slots that begin in this block, and are so many or reach the index's
// end. The block is a hint: the free space map is not logged, and may name any page.
std::optional<size_t> RowWriter::find_room(const Meta& meta, uint32_t block, size_t count) const {
  format::CodePageId page{};
  if (!find_code_page(meta, block, page) || meta.segments[page.segment].dims != meta.dims())
    return {};
  const Layout layout = meta.layout(meta.dims());
  size_t slot = meta.segments[page.segment].first_slot + page.index * layout.rows;
  const size_t page_end = slot + layout.rows;
  size_t first = slot;
  for (; first < page_end && page.index < meta.code_pages(page.segment); ++page.index) {
    const Locked locked(index_, block_of(meta, page), BUFFER_LOCK_SHARE);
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
  const Locked head(index_, block, BUFFER_LOCK_EXCLUSIVE);
  std::optional<Locked> tail;
  if (meta.layout(meta.dims()).pages > 1) tail.emplace(index_, block + 1, BUFFER_LOCK_EXCLUSIVE);
  Edit edit = begin_edit();
  const format::Page page = edit.change(head);
  store(edit, metapage, page, tail ? edit.change(*tail).overflow() : nullptr, piece);
  if (tail) tail->release();
  head.release();
}

void RowWriter::add_to_new_code_page(const Locked& metapage, const Piece& piece) {
  open_run(metapage);
  const Meta& meta = meta_in(metapage);
  const NewCodePage added(index_, meta, build_ring_);
  Edit edit = begin_edit();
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
  const Layout layout = body.meta.layout(body.meta.dims());
  const format::Page::Codes to = page.codes(layout);
  EncodedRows in_page = piece.slots;
  in_page.size.code = layout.head_codes;
  to.rows.from(piece.place).store(in_page);
  if (overflow != nullptr)
    std::ranges::copy(piece.slots.code_bytes().subspan(layout.head_codes), overflow);
  body.meta.open_code_page = page.block();
  count_change(body, page);
  if (piece.row == nullptr) return edit.commit();
  to.tids[piece.place] = piece.row->tid;
  ++body.meta.rows;
  ++body.meta.rows_added;
  if (body.meta.filter_columns == 0) return edit.commit();
  const format::FilterPlace start = filter_place(body.meta, piece.page);
  const Locked filters(index_, start.block, BUFFER_LOCK_EXCLUSIVE);
  set_filter_values(edit.change(filters), layout, start.row + piece.place,
                    piece.row->filter_values.first(body.meta.filter_columns));
  edit.commit();
  filters.release();
}

// Adds a filter page, if the next code page starts a run.
void RowWriter::open_run(const Locked& metapage) {
  const Meta& meta = meta_in(metapage);
  if (meta.filter_columns == 0 || meta.segment_count == 0) return;
  const size_t segment = meta.segment_count - 1;
  if (filter_place(meta, {segment, meta.code_pages(segment)}).block < meta.blocks) return;
  const Locked added = Locked::unused(index_, meta.blocks, build_ring_);
  Edit edit = begin_edit();
  ++edit.change(metapage).meta_body().meta.blocks;
  edit.overwrite(added).initialise(Kind::filters);
  edit.commit();
  added.release();
}

void RowWriter::add_uncoded(const Locked& metapage, format::ListEntry entry) {
  std::optional<Locked> last;
  for (uint32_t block = meta_in(metapage).open_list; block != 0;
       block = last->page().next_list_block()) {
    if (last) last->release();
    last.emplace(index_, block, BUFFER_LOCK_EXCLUSIVE);
    const std::span<const format::ListEntry> entries = last->page().entries();
    const auto free =
        std::ranges::find_if(entries, [](const auto& one) { return !one.tid.used(); });
    if (free == entries.end()) continue;
    Edit edit = begin_edit();
    if (block != meta_in(metapage).open_list)
      edit.change(metapage).meta_body().meta.open_list = block;
    edit.change(*last).entries()[static_cast<size_t>(free - entries.begin())] = entry;
    edit.commit();
    last->release();
    return;
  }
  // A list page takes the place of a code page and its overflow page, so that slots can be counted
  // from block numbers.
  open_run(metapage);
  const NewCodePage added(index_, meta_in(metapage), build_ring_);
  Edit edit = begin_edit();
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

void RowWriter::review_centre(const Locked& metapage, const Vector& next) {
  const Meta& meta = meta_in(metapage);
  if (meta.rows_added < meta.next_review || meta.segment_count >= most_drift_segments) return;
  const IndexReader reader(index_, meta);
  const Segment segment = reader.segments().back();
  const Layout layout = meta.layout(segment.dims);
  const size_t pages = meta.code_pages(segment.number);
  // Samples the segment's latest third evenly, so as to see several clusters of a sorted table.
  const size_t recent = std::max(pages / 3, std::min(pages, review_samples));
  const size_t picks = std::min(recent, review_samples);
  const EncodedBuffer sample(layout.size, review_samples);
  size_t sampled = 0;
  for (size_t i = 0; i < picks; ++i) {
    const Range slots{segment.slots.first + (pages - 1 - i * recent / picks) * layout.rows,
                      std::min(layout.rows, review_samples / picks)};
    reader.read({segment.number, segment.dims, slots}, [&](const StoredRows& stored) {
      sample.space().from(std::exchange(sampled, sampled + slots.count)).store(stored.rows);
    });
  }
  const std::optional<Centre> better =
      codec_->better_centre(centre_of(meta, segment.number), sample.space().rows(sampled), next);
  if (better) open_segment(metapage, segment.dims, *better);
  Edit edit = begin_edit();
  edit.change(metapage).meta_body().meta.next_review =
      meta.rows_added + std::max(first_review, meta.rows_added / 2);
  edit.commit();
}

// The centre is written past the blocks in use, and the metapage last, so a crash in between leaves
// the index unchanged.
void RowWriter::open_segment(const Locked& metapage, size_t dims, const Centre& centre) {
  const uint32_t first_block = meta_in(metapage).blocks;
  uint32_t block = first_block;
  for (size_t done = 0; done < centre.point.size(); ++block) {
    const Locked locked = Locked::unused(index_, block, build_ring_);
    Edit edit = begin_edit();
    const format::Page page = edit.overwrite(locked);
    page.initialise(Kind::centre);
    const size_t count = std::min(page.centre().size(), centre.point.size() - done);
    std::copy_n(&centre.point[done], count, page.centre().begin());
    done += count;
    edit.commit();
    locked.release();
  }
  Edit edit = begin_edit();
  Meta& meta = edit.change(metapage).meta_body().meta;
  const format::Segment segment{first_block, static_cast<uint32_t>(dims),
                                static_cast<uint32_t>(round_up(meta.slots(), slot_group))};
  meta.segments[meta.segment_count++] = segment;
  meta.blocks = block;
  meta.next_review = meta.rows_added + first_review;
  edit.commit();
}

const Centre& RowWriter::centre_of(const Meta& meta, size_t segment) {
  if (centre_segment_ != segment) centre_ = IndexReader(index_, meta).centre(segment);
  centre_segment_ = segment;
  return centre_;
}

}  // namespace pgexact::index
