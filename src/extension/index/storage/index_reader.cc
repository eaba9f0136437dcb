#include "extension/index/storage/index_reader.h"

#include <cstring>

#include "extension/pg/block_stream.h"

namespace pgexact::index {
namespace {

// A row that spans two pages, gathered under one lock after the other. If it changes in between, it
// is not one that the reader's snapshot can see.
struct WideRow {
  RowCoefficients coefficients;
  format::Tid tid;
  std::vector<int8_t> codes;
};

void prefetch_start(const char* page, size_t bytes) {
  for (size_t at = 0; at < std::min<size_t>(bytes, 512); at += 64) __builtin_prefetch(page + at);
}

}  // namespace

void read_units(Relation index, const format::Meta& meta, size_t segment, Range units,
                const std::function<void(const Unit&)>& visit) {
  if (units.count == 0) return;
  const format::Layout layout(meta.segments[segment].dims);
  const uint32_t first_block = format::block_of(meta, {segment, units.first});
  const auto blocks = static_cast<uint32_t>(units.count * layout.pages);
  const bool too_large = meta.blocks > static_cast<uint32_t>(NBuffers) / 4 * 3;
  BlockStream stream(index, first_block, blocks, too_large);
  WideRow wide{{}, {}, std::vector<int8_t>(layout.pages > 1 ? layout.dims : 0)};
  Unit unit{};

  Buffer upcoming = stream.next();
  for (uint32_t i = 0; i < blocks; ++i) {
    check_interrupts();
    const Buffer current = std::exchange(upcoming, i + 1 < blocks ? stream.next() : upcoming);
    const Locked locked(current, first_block + i, BUFFER_LOCK_SHARE);
    const format::Page page = locked.page();
    if (layout.pages > 1 && i % 2 == 1) {
      std::memcpy(&wide.codes[layout.head_codes], page.overflow(), layout.dims - layout.head_codes);
      if (unit.rows > 0) visit(unit);
    } else if (page.tag().kind == format::Kind::list) {
      unit.rows = 0;
    } else {
      const format::Page::Codes in = page.codes(layout);
      const size_t first_slot =
          meta.segments[segment].first_slot + (units.first + i / layout.pages) * layout.rows;
      const auto codes_offset =
          static_cast<size_t>(reinterpret_cast<char*>(in.codes) - BufferGetPage(current));
      prefetch_start(BufferGetPage(upcoming), codes_offset);
      unit = {
          page.block(),    page.tag().change, first_slot, layout.rows,
          in.coefficients, in.tids,           in.codes,   BufferGetPage(upcoming) + codes_offset};
      if (layout.pages == 1) {
        visit(unit);
      } else {
        wide.coefficients = *std::exchange(unit.coefficients, &wide.coefficients);
        wide.tid = *std::exchange(unit.tids, &wide.tid);
        std::memcpy(wide.codes.data(), std::exchange(unit.codes, wide.codes.data()),
                    layout.head_codes);
      }
    }
    locked.release();
  }
  stream.close();
}

}  // namespace pgexact::index
