// Reads a metapage and another page as a scan does. Nothing may happen but DamagedPage.
#include <cstdlib>

#include "codec/int8/formulas.h"
#include "format/changes.h"
#include "seeds.h"

namespace pgexact::format {
namespace {

constexpr size_t meta_bytes = offsetof(Meta, segments) + 3 * sizeof(Segment);
constexpr size_t given_changes = 4;  // of the ring, and of the zones

void require(bool condition) {
  if (!condition) std::abort();
}

void read_codes(const Meta& meta, size_t segment, const Page& page) {
  const size_t dims = meta.segments[segment].dims;
  const Layout layout = meta.layout(dims);
  const EncodedRows rows = page.codes(layout).rows.rows(layout.rows);
  if (layout.pages > 1) return;
  const std::unique_ptr<const Codec> codec = make_codec(meta.codec(dims));
  const Centre centre{meta.metric, std::vector<double>(codec->spec().centre_dims())};
  const Shape shape{codec->spec().element(), dims};
  const std::vector<float> values(shape.row_bytes(), is_dense(shape.element) ? 1 : 0);
  const Vector query{values.data(), shape};
  std::vector<std::byte> encoded;
  codec->append_query(centre, query, encoded);
  const Range slots{meta.segments[segment].first_slot, layout.rows};
  for (const size_t queries : {1, 16}) {
    const std::vector<ScanRequest> requests(queries, {{&slots, 1}, encoded, 0, 4});
    const std::unique_ptr<CpuPass> pass = codec->begin_pass(requests);
    pass->offer(0, slots.first, rows, rows.codes);
    const Batch batch = pass->finish().at(0);
    for (const Candidate found : batch.candidates) {
      CodePageId id{};
      size_t row = 0;
      if (find_slot(meta, slot_of(found), id, row))
        require(row < layout.rows || id.segment != segment);
    }
  }
  codec->lean_together(rows.slice({0, 1}), rows.slice({layout.rows - 1, 1}));
  codec->better_centre(centre, rows.slice({0, std::min<size_t>(layout.rows, 9)}), query);
}

// Whatever the ring and the zones hold, a worker that was current learns of the next change.
void follow_change(MetaBody body, uint32_t block) {
  const uint64_t since = body.meta.change;
  count_change(body, block);
  require(std::ranges::any_of(blocks_changed(body, since),
                              [&](Range run) { return run.first <= block && block < run.end(); }));
}

void read(const MetaBody& body, const Page& page, uint32_t probe) {
  const Meta& meta = body.meta;
  check_meta(meta);
  CodePageId id{};
  size_t row = 0;
  if (find_slot(meta, probe, id, row)) {
    require(block_of(meta, id) < meta.blocks);
    if (meta.filter_columns > 0) {
      const FilterPlace place = filter_place(meta, id);
      const size_t slots = meta.layout(meta.segments[id.segment].dims).run_slots();
      require(place.block < block_of(meta, id) && place.row + row < slots &&
              slots * meta.filter_columns * 8 <= body_bytes);
    }
  }
  if (find_code_page(meta, probe, id)) {
    require(block_of(meta, id) == probe);
    const Range slots = slots_in(meta, id.segment, {probe, 1});
    require(slots.count > 0 && slots.end() <= meta.end_slot(id.segment));
    follow_change(body, probe);
  }
  if (page.tag().kind == Kind::list) {
    const uint32_t next = page.next_list_block();
    require(next == 0 || next > page.block());
  } else if (meta.segment_count > 0) {
    read_codes(meta, probe % meta.segment_count, page);
  }
  for (const Range run : blocks_changed(body, page.tag().change)) {
    for (size_t segment = 0; segment < meta.segment_count; ++segment) {
      const Range slots = slots_in(meta, segment, run);
      require(slots.count == 0 || slots.end() <= meta.end_slot(segment));
    }
  }
}

}  // namespace
}  // namespace pgexact::format

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  using namespace pgexact;
  for (const CodecSpec codec : fuzz::codecs) {
    const format::Kind kind = codec.has_tokens() ? format::Kind::list : format::Kind::codes;
    format::Meta meta{};
    meta.metric = codec.metric;
    meta.filter_columns = kind == format::Kind::list ? 0 : 3;
    meta.version = format::newest_version;
    meta.blocks = 6;
    meta.change = 2;
    meta.segment_count = 2;
    meta.segments = {{{1, 700, 0}, {3, 90, slot_group}}};
    fuzz::Seed()
        .add(uint32_t{2})
        .add_bytes(std::as_bytes(std::span(&meta, 1)).first(format::meta_bytes))
        .add(codec.kind)
        .add(std::array<uint32_t, format::given_changes>{0, 5, 5})
        .add(std::array<uint64_t, format::given_changes>{0, 2})
        .add(uint64_t{2})
        .add(format::Tag{format::magic, kind, 2, 0, 1})
        .add(std::array<RowCoefficients, 11>{{{1, 0.5, 2, 0.25}}})
        .save(*argc, *argv);
  }
  return 0;
}

// The input is a number to look up; the start of a Meta and its codec; the starts of the ring and
// of the zones, and the zones' size; then the start of a page.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace pgexact::format;
  uint32_t probe = 0;
  MetaBody body{};
  std::vector<uint64_t> bytes(page_bytes / 8);
  const auto take = [&](void* to, size_t most) {
    const size_t count = std::min(size, most);
    std::copy_n(data, count, static_cast<uint8_t*>(to));
    data += count;
    size -= count;
  };
  take(&probe, sizeof probe);
  take(&body.meta, meta_bytes);
  take(&body.meta.kind, sizeof body.meta.kind);
  take(body.ring.data(), given_changes * sizeof body.ring[0]);
  take(body.zones.data(), given_changes * sizeof body.zones[0]);
  take(&body.zone_bits, sizeof body.zone_bits);
  take(&bytes[tag_offset / 8], page_bytes - tag_offset);
  try {
    read(body, Page(bytes.data(), 2), probe);
  } catch (const DamagedPage&) {
    return 0;
  }
  return 0;
}
