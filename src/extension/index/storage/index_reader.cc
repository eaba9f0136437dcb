#include "extension/index/storage/index_reader.h"

#include <cstring>

#include "extension/index/storage/pages.h"
#include "extension/pg/block_stream.h"
#include "format/changes.h"

extern "C" {
#include <access/xlog.h>
}

namespace pgexact::index {
namespace {

// A row that spans two pages, gathered under one lock after the other. If it changes in between, it
// is not one that the reader's snapshot can see.
struct WideRow {
  EncodedBuffer row;
  Tid tid{};
};

// The slots of a code page that lie in the segment's range.
StoredRows rows_in(const format::Page& page, const format::Layout& layout, size_t page_slot,
                   Range wanted) {
  const format::Page::Codes in = page.codes(layout);
  const Range slots = wanted.within({page_slot, layout.rows});
  const size_t skipped = slots.first - page_slot;
  return {page.block(),      page.tag().change,
          slots.first,       in.rows.from(skipped).rows(slots.count),
          in.tids + skipped, in.rows.codes};
}

size_t codes_offset(const format::Layout& layout) {
  return format::body_offset + layout.rows * (layout.size.header + sizeof(Tid));
}

void prefetch_start(const char* page, size_t bytes) {
  for (size_t at = 0; at < std::min<size_t>(bytes, 512); at += 64) __builtin_prefetch(page + at);
}

}  // namespace

bool is_readable(Relation index) {
  const bool unlogged = index->rd_rel->relpersistence == RELPERSISTENCE_UNLOGGED;
  return index->rd_index->indisvalid && !RELATION_IS_OTHER_TEMP(index) &&
         !(unlogged && RecoveryInProgress());
}

IndexReader::IndexReader(Relation index) : IndexReader(current(index)) {}

IndexReader IndexReader::current(Relation index) {
  const Locked metapage = Locked::metapage(index, BUFFER_LOCK_SHARE);
  IndexReader reader(index, checked_meta(index, metapage));
  metapage.release();
  return reader;
}

std::optional<IndexReader> IndexReader::if_sound(Relation index) {
  const Locked metapage = Locked::metapage(index, BUFFER_LOCK_SHARE);
  std::optional<IndexReader> reader;
  try {
    const format::MetaBody& body = metapage.page().meta_body();
    format::check_meta(body.meta);
    reader.emplace(IndexReader(index, body));
  } catch (const DamagedPage&) {
    reader.reset();
  }
  metapage.release();
  return reader;
}

IndexReader IndexReader::with_changes(Relation index, uint64_t since,
                                      std::vector<Segment>& changed) {
  const Locked metapage = Locked::metapage(index, BUFFER_LOCK_SHARE);
  const format::MetaBody& body = checked_meta(index, metapage);
  IndexReader reader(index, body);
  const std::vector<Range> blocks = format::blocks_changed(body, since);
  metapage.release();
  for (const Range run : blocks) {
    for (size_t number = 0; number < reader.segment_count(); ++number) {
      Segment part = reader.segment(number);
      part.slots = format::slots_in(reader.meta_, part.number, run);
      if (part.slots.count > 0) changed.push_back(part);
    }
  }
  return reader;
}

Segment IndexReader::segment(size_t number) const {
  const format::Segment& stored = meta_.segments[number];
  return {number, stored.dims, {stored.first_slot, meta_.end_slot(number) - stored.first_slot}};
}

std::vector<Segment> IndexReader::segments() const {
  std::vector<Segment> pieces;
  for (size_t number = 0; number < segment_count(); ++number) {
    for (const Range slots : empty_zones_.slots_to_scan(meta_, number))
      pieces.push_back({number, meta_.segments[number].dims, slots});
  }
  return pieces;
}

std::set<size_t> IndexReader::lengths() const {
  std::set<size_t> found;
  for (const Segment& segment : segments()) found.insert(segment.dims);
  return found;
}

std::optional<Segment> IndexReader::segment_of(size_t slot) const {
  format::CodePageId page{};
  size_t row = 0;
  if (!find_slot(meta_, slot, page, row)) return {};
  return segment(page.segment);
}

size_t IndexReader::row_elements() const {
  const CodecSpec spec = codec(dims());
  const size_t code = spec.row_size().code;
  if (spec.element() == Element::bit) return code / sizeof(float);
  return code * (spec.spans_slots() ? divide_up(slots() + 1, rows() + 1) : 1);
}

Centre IndexReader::centre(size_t segment) const {
  const format::Segment& where = meta_.segments[segment];
  const size_t dims = codec(where.dims).centre_dims();
  Centre centre{meta_.metric == Metric::maxsim ? Metric::inner_product : meta_.metric, {}};
  centre.point.reserve(dims);
  for (uint32_t block = where.centre_block; centre.point.size() < dims; ++block) {
    const Locked page(index_, block, BUFFER_LOCK_SHARE);
    std::span<const double> values = page.page().centre();
    values = values.first(std::min(values.size(), dims - centre.point.size()));
    centre.point.insert(centre.point.end(), values.begin(), values.end());
    page.release();
  }
  if (!(max_magnitude({centre.point.data(), {Element::float64, dims}}) <= largest_coded_norm)) {
    throw DamagedPage(where.centre_block, "Its centre is out of range.");
  }
  return centre;
}

Locked IndexReader::lock(uint32_t block) const {
  const Buffer pinned = pg([&] {
    Buffer buffer = BufferGuesses::lookup_is_due() ? InvalidBuffer : guesses_.pin(block);
    if (buffer == InvalidBuffer) {
      buffer = ReadBuffer(index_, block);
      guesses_.remember(block, buffer);
    }
    return buffer;
  });
  return {pinned, block, BUFFER_LOCK_SHARE};
}

void IndexReader::read(const Segment& segment, const Visit& visit, SlotMask mask) const {
  if (segment.slots.count == 0) return;
  const format::Layout layout = meta_.layout(segment.dims);
  const bool is_sparse =
      !mask.words.empty() && mask.count_kept(segment.slots) < segment.slots.count / 2;
  if (layout.pages == 1 && (is_sparse || segment.slots.count == 1)) {
    return read_scattered(segment, visit, mask);
  }
  const size_t base = meta_.segments[segment.number].first_slot;
  size_t next_page = (segment.slots.first - base) / layout.rows;
  const size_t last_page = (segment.slots.end() - 1 - base) / layout.rows;
  const uint32_t first_block = format::block_of(meta_, {segment.number, next_page});
  const size_t skipped_blocks = layout.block_of(next_page);
  const auto blocks =
      static_cast<uint32_t>(layout.block_of(last_page) + layout.pages - skipped_blocks);
  // An index too large to stay cached is read through a small ring of buffers.
  const bool too_large = meta_.blocks > static_cast<uint32_t>(NBuffers) / 4 * 3;
  BlockStream stream(index_, first_block, blocks, too_large);
  std::optional<WideRow> wide;
  if (layout.pages > 1) wide.emplace(WideRow{{layout.size, 1}});
  StoredRows stored{};
  size_t next_head = 0;  // the blocks before it are overflow and filter pages

  Buffer upcoming = stream.next();
  for (uint32_t i = 0; i < blocks; ++i) {
    check_interrupts();
    const Buffer current = std::exchange(upcoming, i + 1 < blocks ? stream.next() : upcoming);
    const Locked locked(current, first_block + i, BUFFER_LOCK_SHARE);
    const format::Page page = locked.page();
    if (i < next_head) {
      if (wide && stored.rows.count > 0) {
        std::memcpy(wide->row.space().codes + layout.head_codes, page.overflow(),
                    layout.size.code - layout.head_codes);
        visit(std::exchange(stored, {}));
      }
      locked.release();
      continue;
    }
    const size_t page_slot = base + next_page * layout.rows;
    next_head = layout.block_of(++next_page) - skipped_blocks;
    if (page.tag().kind != format::Kind::list) {
      prefetch_start(BufferGetPage(upcoming), codes_offset(layout));
      stored = rows_in(page, layout, page_slot, segment.slots);
      stored.upcoming = BufferGetPage(upcoming) + codes_offset(layout);
      if (wide) {
        wide->tid = *std::exchange(stored.tids, &wide->tid);
        wide->row.space().store(
            {{layout.size.header, layout.head_codes}, 1, stored.rows.headers, stored.rows.codes});
        stored.rows = wide->row.rows();
      } else {
        visit(stored);
      }
    }
    locked.release();
  }
  stream.close();
}

// Reads only the pages that have a kept slot, and prefetches only those slots.
void IndexReader::read_scattered(const Segment& segment, const Visit& visit, SlotMask mask) const {
  constexpr size_t ahead = 4;
  const format::Layout layout = meta_.layout(segment.dims);
  const size_t base = meta_.segments[segment.number].first_slot;
  std::vector<size_t> pages;
  for (size_t slot = mask.next_kept(segment.slots); slot < segment.slots.end();) {
    const size_t end = base + (pages.emplace_back((slot - base) / layout.rows) + 1) * layout.rows;
    slot = mask.next_kept(segment.slots.within({end, max_slots}));
  }
  const auto block_at = [&](size_t i) {
    return block_of(meta_, {segment.number, pages[std::min(i, pages.size() - 1)]});
  };
  for (size_t i = 0; i < pages.size(); ++i) {
    check_interrupts();
    guesses_.prefetch(block_at(i + ahead), BLCKSZ / 2);
    const char* next = i + 1 < pages.size() ? guesses_.likely_page(block_at(i + 1)) : nullptr;
    for (size_t row = 0; next != nullptr && row < layout.rows; ++row) {
      if (mask.leaves_out(base + pages[i + 1] * layout.rows + row)) continue;
      __builtin_prefetch(next + format::body_offset + row * layout.size.header);
      for (size_t at = 0; at < layout.size.code; at += 64) {
        __builtin_prefetch(next + codes_offset(layout) + row * layout.size.code + at, 0, 2);
      }
    }
    const Locked locked = lock(block_at(i));
    if (locked.page().tag().kind != format::Kind::list) {
      visit(rows_in(locked.page(), layout, base + pages[i] * layout.rows, segment.slots));
    }
    locked.release();
  }
}

void IndexReader::read_values(const Segment& segment,
                              const std::function<void(size_t, const SlotValues&)>& visit) const {
  const format::Layout layout = meta_.layout(segment.dims);
  const size_t base = meta_.segments[segment.number].first_slot;
  for (size_t first = segment.slots.first; first < segment.slots.end();) {
    check_interrupts();
    const size_t row = (first - base) % layout.run_slots();
    const size_t count = std::min(layout.run_slots() - row, segment.slots.end() - first);
    const Locked locked =
        lock(filter_place(meta_, {segment.number, (first - base) / layout.rows}).block);
    visit(std::exchange(first, first + count),
          {locked.page().filter_values() + row, layout.run_slots(), count});
    locked.release();
  }
}

void IndexReader::prefetch_tid(size_t slot) const {
  format::CodePageId page{};
  size_t row = 0;
  if (!find_slot(meta_, slot, page, row)) return;
  const format::Layout layout = meta_.layout(meta_.segments[page.segment].dims);
  guesses_.prefetch(block_of(meta_, page),
                    format::body_offset + layout.rows * layout.size.header + row * sizeof(Tid));
}

std::optional<ItemPointerData> IndexReader::tid_at(size_t slot) const {
  format::CodePageId page{};
  size_t row = 0;
  if (!find_slot(meta_, slot, page, row)) return {};
  const uint32_t block = block_of(meta_, page);
  const Locked locked = lock(block);
  Tid tid{};
  if (locked.page().tag().kind != format::Kind::list) {
    tid = locked.page().codes(meta_.layout(meta_.segments[page.segment].dims)).tids[row];
  }
  locked.release();
  if (!tid.used()) return {};
  return heap_tid(tid, block);
}

// Blocks before the first segment are those of dimensions that an earlier release's VACUUM dropped.
double IndexReader::free_share() const {
  constexpr size_t samples = 256;
  if (segment_count() == 0) return 0;
  double sum = 0;
  for (size_t i = 0; i < samples; ++i) {
    const auto block = static_cast<uint32_t>(drawn(i, pages()));
    const bool is_dropped = block < meta_.segments[0].centre_block;
    sum += is_dropped ? 1 : free_share_of(index_, meta_, block).value_or(0);
  }
  return sum / samples;
}

// Freeing a slot or a list entry writes the metapage too.
void IndexReader::check_snapshot_age(Snapshot snapshot) const {
  if (!compat::snapshots_expire()) return;
  const Locked page(index_, format::meta_block, BUFFER_LOCK_SHARE);
  pg([&] { compat::check_snapshot_age(snapshot, index_, page.buffer()); });
  page.release();
}

UncodedRows::UncodedRows(const IndexReader& index, Uncoded reason)
    : index_(index.relation()),
      reason_(reason),
      block_(reason == Uncoded::null || index.metric() == Metric::cosine ? index.meta_.first_list
                                                                         : 0) {}

std::optional<ItemPointerData> UncodedRows::next() {
  while (from_page_.empty()) {
    if (block_ == 0) return {};
    block_ = read_list(index_, block_, reason_, from_page_);
    std::ranges::reverse(from_page_);
  }
  const ItemPointerData tid = from_page_.back();
  from_page_.pop_back();
  return tid;
}

}  // namespace pgexact::index
