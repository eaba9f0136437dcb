#include "extension/index/storage/index_reader.h"

#include <cstring>

#include "extension/index/storage/pages.h"
#include "extension/pg/block_stream.h"

namespace pgexact::index {
namespace {

// A row that spans two pages, gathered under one lock after the other. If it changes in between, it
// is not one that the reader's snapshot can see.
struct WideRow {
  EncodedBuffer row;
  Tid tid{};
};

void prefetch_start(const char* page, size_t bytes) {
  for (size_t at = 0; at < std::min<size_t>(bytes, 512); at += 64) __builtin_prefetch(page + at);
}

}  // namespace

IndexReader::IndexReader(Relation index) : IndexReader(index, read_meta(index)) {}

IndexReader IndexReader::with_changes(Relation index, uint64_t since,
                                      std::vector<Segment>& changed) {
  const Locked metapage(index, format::meta_block, BUFFER_LOCK_SHARE);
  const format::MetaBody& body = checked_meta(index, metapage);
  const IndexReader reader(index, body.meta);
  const bool in_ring = since > 0 && reader.change() - since <= format::ring_size;
  std::vector<uint32_t> blocks;
  for (uint64_t change = since + 1; in_ring && change <= reader.change(); ++change) {
    blocks.push_back(body.ring[change % format::ring_size]);
  }
  metapage.release();
  if (!in_ring) changed = reader.segments();
  std::ranges::sort(blocks);
  blocks.erase(std::unique(blocks.begin(), blocks.end()), blocks.end());
  for (const uint32_t block : blocks) {
    format::CodePageId page{};
    if (!find_code_page(reader.meta_, block, page)) {
      throw DamagedPage(format::meta_block, "Its ring names no code page.");
    }
    Segment& part = changed.emplace_back(reader.segment(page.segment));
    const size_t rows = format::Layout(part.dims).rows;
    part.slots = {part.slots.first + page.index * rows, rows};
  }
  return reader;
}

Segment IndexReader::segment(size_t number) const {
  const format::Segment& stored = meta_.segments[number];
  return {number, stored.dims, {stored.first_slot, meta_.end_slot(number) - stored.first_slot}};
}

std::vector<Segment> IndexReader::segments() const {
  std::vector<Segment> all(meta_.segment_count);
  for (size_t i = 0; i < all.size(); ++i) all[i] = segment(i);
  return all;
}

std::optional<Segment> IndexReader::segment_of(size_t slot) const {
  format::CodePageId page{};
  size_t row = 0;
  if (!find_slot(meta_, slot, page, row)) return {};
  return segment(page.segment);
}

Centre IndexReader::centre(size_t segment) const {
  const format::Segment& where = meta_.segments[segment];
  Centre centre{meta_.metric, {}};
  centre.point.reserve(where.dims);
  for (uint32_t block = where.centre_block; centre.point.size() < where.dims; ++block) {
    const Locked page(index_, block, BUFFER_LOCK_SHARE);
    std::span<const double> values = page.page().centre();
    values = values.first(std::min(values.size(), where.dims - centre.point.size()));
    centre.point.insert(centre.point.end(), values.begin(), values.end());
    page.release();
  }
  if (!(max_magnitude({centre.point.data(), {Element::float64, where.dims}}) <=
        largest_coded_norm)) {
    throw DamagedPage(where.centre_block, "Its centre is out of range.");
  }
  return centre;
}

void IndexReader::read(const Segment& segment, const Visit& visit) const {
  if (segment.slots.count == 0) return;
  const format::Layout layout(segment.dims);
  const size_t base = meta_.segments[segment.number].first_slot;
  const size_t first_page = (segment.slots.first - base) / layout.rows;
  const uint32_t first_block = format::block_of(meta_, {segment.number, first_page});
  const auto blocks = static_cast<uint32_t>(
      (divide_up(segment.slots.end() - base, layout.rows) - first_page) * layout.pages);
  // An index too large to stay cached is read through a small ring of buffers.
  const bool too_large = meta_.blocks > static_cast<uint32_t>(NBuffers) / 4 * 3;
  BlockStream stream(index_, first_block, blocks, too_large);
  std::optional<WideRow> wide;
  if (layout.pages > 1) wide.emplace(WideRow{{layout.size, 1}});
  StoredRows stored{};

  Buffer upcoming = stream.next();
  for (uint32_t i = 0; i < blocks; ++i) {
    check_interrupts();
    const Buffer current = std::exchange(upcoming, i + 1 < blocks ? stream.next() : upcoming);
    const Locked locked(current, first_block + i, BUFFER_LOCK_SHARE);
    const format::Page page = locked.page();
    if (wide && i % 2 == 1) {
      std::memcpy(wide->row.space().codes + layout.head_codes, page.overflow(),
                  layout.size.code - layout.head_codes);
      if (stored.rows.count > 0) visit(stored);
    } else if (page.tag().kind == format::Kind::list) {
      stored.rows.count = 0;
    } else {
      const format::Page::Codes in = page.codes(layout);
      const size_t page_slot = base + (first_page + i / layout.pages) * layout.rows;
      const Range slots = segment.slots.within({page_slot, layout.rows});
      const size_t skipped = slots.first - page_slot;
      const auto codes_offset =
          static_cast<size_t>(reinterpret_cast<char*>(in.rows.codes) - BufferGetPage(current));
      prefetch_start(BufferGetPage(upcoming), codes_offset);
      stored = {page.block(),      page.tag().change,
                slots.first,       in.rows.from(skipped).rows(slots.count),
                in.tids + skipped, BufferGetPage(upcoming) + codes_offset};
      if (wide) {
        wide->tid = *std::exchange(stored.tids, &wide->tid);
        wide->row.space().store(
            {{layout.size.header, layout.head_codes}, 1, in.rows.headers, in.rows.codes});
        stored.rows = wide->row.rows();
      } else {
        visit(stored);
      }
    }
    locked.release();
  }
  stream.close();
}

void IndexReader::prefetch_tid(size_t slot) const {
  format::CodePageId page{};
  size_t row = 0;
  if (!find_slot(meta_, slot, page, row)) return;
  const format::Layout layout(meta_.segments[page.segment].dims);
  guesses_.prefetch(block_of(meta_, page),
                    format::body_offset + layout.rows * layout.size.header + row * sizeof(Tid));
}

std::optional<ItemPointerData> IndexReader::tid_at(size_t slot) const {
  format::CodePageId page{};
  size_t row = 0;
  if (!find_slot(meta_, slot, page, row)) return {};
  const uint32_t block = block_of(meta_, page);
  const Buffer pinned = pg([&] {
    Buffer buffer = BufferGuesses::lookup_is_due() ? InvalidBuffer : guesses_.pin(block);
    if (buffer == InvalidBuffer) {
      buffer = ReadBuffer(index_, block);
      guesses_.remember(block, buffer);
    }
    return buffer;
  });
  const Locked locked(pinned, block, BUFFER_LOCK_SHARE);
  Tid tid{};
  if (locked.page().tag().kind != format::Kind::list) {
    tid = locked.page().codes(format::Layout(meta_.segments[page.segment].dims)).tids[row];
  }
  locked.release();
  if (!tid.used()) return {};
  return heap_tid(tid, block);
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
