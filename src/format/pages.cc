#include "format/pages.h"

#include <algorithm>

namespace pgexact::format {
namespace {

static_assert(max_dims + 64 <= 2 * body_bytes);  // a slot needs at most one overflow page

void require(bool condition, uint32_t block, const char* complaint) {
  if (!condition) throw DamagedPage(block, complaint);
}

uint32_t end_block(const Meta& meta, size_t segment) {
  return segment + 1 < meta.segment_count ? meta.segments[segment + 1].centre_block : meta.blocks;
}

}  // namespace

Layout::Layout(RowSize slot, size_t filter_columns)
    : size(slot),
      rows(std::max<size_t>(1, body_bytes / (slot.total() + sizeof(Tid)))),
      pages(slot.total() + sizeof(Tid) > body_bytes ? 2 : 1),
      head_codes(std::min(slot.code, body_bytes - slot.header - sizeof(Tid))) {
  if (filter_columns == 0) return;
  // A run has whole code pages and leaves part of its filter page empty, or else it has one code
  // page more and leaves part of each empty: whichever takes fewer blocks a slot.
  const size_t room = body_bytes / sizeof(uint64_t) / filter_columns;
  run_pages = room / rows;
  const size_t fewer_rows = room / (run_pages + 1);
  if ((run_pages + 1) * fewer_rows * (run_pages * pages + 1) >
      run_slots() * ((run_pages + 1) * pages + 1)) {
    rows = fewer_rows;
    ++run_pages;
  }
}

size_t Layout::block_of(size_t code_page) const {
  return code_page * pages + (run_pages == 0 ? 0 : code_page / run_pages + 1);
}

size_t Layout::code_pages_in(size_t blocks) const {
  return (blocks - (run_pages == 0 ? 0 : divide_up(blocks, run_pages * pages + 1))) / pages;
}

std::optional<size_t> Meta::latest_segment_of(size_t for_dims) const {
  for (size_t i = segment_count; i-- > 0;) {
    if (segments[i].dims == for_dims) return i;
  }
  return {};
}

bool Meta::has_several_lengths() const {
  return std::ranges::any_of(std::span(segments).first(segment_count),
                             [&](const Segment& segment) { return segment.dims != dims(); });
}

uint32_t Meta::first_block(size_t segment) const {
  const size_t bytes = codec(segments[segment].dims).centre_dims() * sizeof(double);
  return segments[segment].centre_block + static_cast<uint32_t>(divide_up(bytes, body_bytes));
}

size_t Meta::code_pages(size_t segment) const {
  return layout(segments[segment].dims)
      .code_pages_in(end_block(*this, segment) - first_block(segment));
}

size_t Meta::end_slot(size_t segment) const {
  return segments[segment].first_slot + code_pages(segment) * layout(segments[segment].dims).rows;
}

uint32_t block_of(const Meta& meta, CodePageId page) {
  const Segment& segment = meta.segments[page.segment];
  return meta.first_block(page.segment) +
         static_cast<uint32_t>(meta.layout(segment.dims).block_of(page.index));
}

FilterPlace filter_place(const Meta& meta, CodePageId page) {
  const Segment& segment = meta.segments[page.segment];
  const Layout layout = meta.layout(segment.dims);
  return {
      meta.first_block(page.segment) + static_cast<uint32_t>(layout.filter_block_of(page.index)),
      page.index % layout.run_pages * layout.rows};
}

bool find_code_page(const Meta& meta, uint32_t block, CodePageId& page) {
  for (size_t i = meta.segment_count; i-- > 0;) {
    const Segment& segment = meta.segments[i];
    if (block < meta.first_block(i)) continue;
    page = {i, meta.layout(segment.dims).code_pages_in(block - meta.first_block(i))};
    return page.index < meta.code_pages(i) && block_of(meta, page) == block;
  }
  return false;
}

Range slots_in(const Meta& meta, size_t segment, Range blocks) {
  const Layout layout = meta.layout(meta.segments[segment].dims);
  const size_t start = meta.first_block(segment);
  const auto slots_before = [&](size_t block) {
    const size_t pages = layout.code_pages_in(std::max(block, start) - start + layout.pages - 1);
    return std::min(pages, meta.code_pages(segment)) * layout.rows;
  };
  const size_t first = slots_before(blocks.first);
  return {meta.segments[segment].first_slot + first, slots_before(blocks.end()) - first};
}

bool find_slot(const Meta& meta, size_t slot, CodePageId& page, size_t& row) {
  for (size_t i = meta.segment_count; i-- > 0;) {
    const Segment& segment = meta.segments[i];
    if (slot < segment.first_slot) continue;
    const size_t rows = meta.layout(segment.dims).rows;
    page = {i, (slot - segment.first_slot) / rows};
    row = (slot - segment.first_slot) % rows;
    return slot < meta.end_slot(i);
  }
  return false;
}

void Page::initialise(Kind kind) const {
  *reinterpret_cast<Tag*>(bytes_ + tag_offset) = {magic, kind, block_, 0, 0};
}

Tag& Page::tag() const {
  Tag& found = *reinterpret_cast<Tag*>(bytes_ + tag_offset);
  require(found.magic == magic && found.block == block_, block_, "It has no valid tag.");
  return found;
}

Tag& Page::tag(Kind expected) const {
  Tag& found = tag();
  require(found.kind == expected, block_, "It is the wrong kind of page.");
  return found;
}

uint32_t Page::next_list_block() const {
  const uint32_t next = tag(Kind::list).next;
  require(next == 0 || (next > block_ && next != UINT32_MAX), block_, "Its link is out of range.");
  return next;
}

Page::Codes Page::codes(const Layout& layout) const {
  auto* headers = body<std::byte>(Kind::codes);
  auto* tids = reinterpret_cast<Tid*>(headers + layout.rows * layout.size.header);
  return {{layout.size, headers, reinterpret_cast<std::byte*>(tids + layout.rows)}, tids};
}

void check_meta(const Meta& meta) {
  const auto expect = [](bool condition) {
    require(condition, meta_block, "A field of the metapage is out of range.");
  };
  expect(is_valid(meta.codec(1)));
  expect(meta.filter_columns <= max_filter_columns && meta.version >= 1 &&
         meta.version <= newest_version);
  expect(meta.blocks >= 1 && meta.blocks < UINT32_MAX - 64 && meta.segment_count <= max_segments);
  expect(std::max({meta.open_code_page, meta.first_list, meta.open_list}) < meta.blocks);
  expect((meta.first_list == 0) == (meta.open_list == 0));
  size_t free_from = 0;
  for (size_t i = 0; i < meta.segment_count; ++i) {
    const Segment& segment = meta.segments[i];
    expect(is_valid(meta.codec(segment.dims)));
    expect(segment.centre_block > meta_block && segment.centre_block <= meta.blocks);
    expect(meta.first_block(i) <= end_block(meta, i) && end_block(meta, i) <= meta.blocks);
    expect(segment.first_slot == round_up(free_from, slot_group));
    free_from = meta.end_slot(i);
    expect(free_from <= max_slots);
  }
}

}  // namespace pgexact::format
