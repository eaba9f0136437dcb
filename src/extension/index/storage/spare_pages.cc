#include "extension/index/storage/spare_pages.h"

#include "extension/index/storage/edit.h"

extern "C" {
#include <common/pg_prng.h>
#include <storage/freespace.h>
#include <storage/indexfsm.h>
}

namespace pgexact::index {
namespace {

// With half as many spare pages as there are already, a length needs 24 segments for 8 GB.
constexpr size_t least_spare_pages = 16;
constexpr size_t pages_per_spare_page = 2;
// So many probes seldom miss if one page in 50 has room.
constexpr size_t probes = 256;

size_t code_pages_of(const format::Meta& meta, size_t dims) {
  size_t pages = 0;
  for (size_t i = 0; i < meta.segment_count; ++i)
    pages += meta.segments[i].dims == dims ? meta.code_pages(i) : 0;
  return pages;
}

// Of the code pages of that length, in order.
uint32_t nth_block(const format::Meta& meta, size_t dims, size_t number) {
  for (size_t i = 0;; ++i) {
    const size_t pages = meta.segments.at(i).dims == dims ? meta.code_pages(i) : 0;
    if (number < pages) return block_of(meta, {i, number});
    number -= pages;
  }
}

}  // namespace

void add_spare_pages(SegmentWriter& writer, size_t segment_count) {
  const format::Meta before = read_meta(writer.index());
  const size_t last = segment_count - 1;
  const size_t wanted =
      before.code_pages(last) +
      std::max(least_spare_pages, code_pages_of(before, before.dims()) / pages_per_spare_page);
  const std::unique_ptr<const Codec> codec = make_codec(before.codec(before.dims()));
  while (true) {
    check_interrupts();
    const Locked metapage = writer.lock();
    const format::Meta& meta = meta_in(metapage);
    if (meta.segment_count != segment_count || meta.code_pages(last) >= wanted)
      return metapage.release();
    writer.open_run(metapage);
    const NewCodePage added(writer.index(), meta);
    const format::Layout layout = meta.layout(meta.dims());
    Edit edit(writer.index());
    format::MetaBody& body = edit.change(metapage).meta_body();
    added.claim(edit, body.meta);
    const format::Page page = edit.overwrite(added.head);
    page.initialise(format::Kind::codes);
    codec->mark_free(page.codes(layout).rows, layout.rows);
    count_change(body, page);
    edit.commit();
    added.release();
    metapage.release();
    pg([&] { RecordFreeIndexPage(writer.index(), page.block()); });
  }
}

// The map cannot be searched by length, so with several this probes blocks of the right one.
uint32_t take_free_block(Relation index, const format::Meta& meta, size_t dims) {
  if (!meta.has_several_lengths()) return pg([&] { return GetFreeIndexPage(index); });
  const size_t pages = code_pages_of(meta, dims);
  const size_t count = std::min(probes, pages);
  const size_t start = pg_prng_uint32(&pg_global_prng_state);
  for (size_t i = 0; i < count; ++i) {
    const uint32_t block = nth_block(meta, dims, (start + i * pages / count) % pages);
    if (pg([&] { return GetRecordedFreeSpace(index, block); }) == 0) continue;
    pg([&] { RecordUsedIndexPage(index, block); });
    return block;
  }
  return InvalidBlockNumber;
}

}  // namespace pgexact::index
