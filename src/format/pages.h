// The contents of an `exact` index's pages, and the checks that make them safe to read.
// docs/internals/index-format.md describes them. Any change here needs a new format version.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>

#include "codec/codec.h"
#include "util/tid.h"

namespace pgexact::format {

inline constexpr uint32_t magic = 0x54434158;  // "XACT"
// Version 2 adds filter columns, 3 rows of several slots, 4 the other codecs, and 5 the marks of
// empty zones. A new index has the newest version, and keeps it.
inline constexpr uint32_t newest_version = 5;

inline constexpr size_t page_bytes = 8192;
inline constexpr size_t tag_offset = 24;  // after PostgreSQL's page header
inline constexpr size_t body_offset = 48;
inline constexpr size_t body_bytes = page_bytes - body_offset;

inline constexpr uint32_t meta_block = 0;
inline constexpr size_t ring_size = 1024;
inline constexpr size_t zone_count = 256;
inline constexpr size_t max_segments = 128;
static_assert(max_segments <= max_ranges);
// Of one row. Other writers wait while it is written.
inline constexpr size_t max_tokens = 16384;

struct DamagedPage : std::runtime_error {
  DamagedPage(uint32_t where, const char* what) : std::runtime_error(what), block(where) {}
  uint32_t block;
};

enum class Kind : uint32_t { meta = 1, centre, codes, overflow, list, filters };

struct Tag {
  uint32_t magic;
  Kind kind;
  uint32_t block;   // its own number
  uint32_t next;    // list pages: the next one, or 0
  uint64_t change;  // code pages: the index's change count when this page last changed
};

// Why a row has no code, and so no slot. In ascending order, such rows come last, in this order.
enum class Uncoded : uint16_t { zero_vector, null };

struct ListEntry {
  Tid tid;
  Uncoded reason;
};

// How slots of some size lie in a code page. A row that is too long for one has an
// overflow page after it. With filter columns, code pages come in runs, each after a filter page
// that has the values of its slots.
struct Layout {
  Layout(RowSize slot, size_t filter_columns);

  size_t run_slots() const { return run_pages * rows; }
  // From the segment's first block.
  size_t block_of(size_t code_page) const;
  size_t filter_block_of(size_t code_page) const {
    return code_page / run_pages * (run_pages * pages + 1);
  }
  size_t code_pages_in(size_t blocks) const;

  RowSize size;
  size_t rows;
  size_t pages;          // 2 with an overflow page
  size_t head_codes;     // how many bytes of a row's code are in the code page
  size_t run_pages = 0;  // code pages; 0 with no filter columns
};

// The pages of a centre, then the code pages whose rows use it.
struct Segment {
  uint32_t centre_block;
  uint32_t dims;
  uint32_t first_slot;
};

struct Meta {
  uint32_t version;
  Metric metric;
  Precision precision;
  uint32_t filter_columns;
  uint64_t build_id;  // random
  uint64_t change;    // counts changes to code pages
  uint64_t rows;      // in code pages now
  uint64_t rows_added;
  uint64_t next_review;     // of the centre, in rows added
  uint32_t blocks;          // in use; the file may be longer after a crash
  uint32_t open_code_page;  // the code page of the latest insert, or 0
  uint32_t first_list;      // or 0
  uint32_t open_list;       // list pages before this one are full
  uint32_t segment_count;
  std::array<Segment, max_segments> segments;
  CodecKind kind;  // from version 4 on

  // Of the last segment, which is the only one that can grow; 0 before the first.
  size_t dims() const { return segment_count == 0 ? 0 : segments[segment_count - 1].dims; }
  std::optional<size_t> latest_segment_of(size_t for_dims) const;
  bool has_several_lengths() const;
  CodecSpec codec(size_t for_dims) const {
    return {version < 4 ? codec_kind_for(metric) : kind, metric, precision,
            static_cast<uint32_t>(for_dims)};
  }
  Layout layout(size_t for_dims) const { return {codec(for_dims).row_size(), filter_columns}; }
  uint32_t first_block(size_t segment) const;  // after its centre
  size_t code_pages(size_t segment) const;     // and the list pages among them
  size_t end_slot(size_t segment) const;
  size_t slots() const { return segment_count == 0 ? 0 : end_slot(segment_count - 1); }
};

struct ZoneSet {
  bool has(size_t zone) const { return (bytes[zone / 8] >> zone % 8 & 1) != 0; }
  void set(size_t zone, bool is_member) {
    if (has(zone) != is_member) bytes[zone / 8] ^= static_cast<uint8_t>(1 << zone % 8);
  }

  std::array<uint8_t, zone_count / 8> bytes;
};

struct MetaBody {
  Meta meta;
  std::array<uint32_t, ring_size> ring;  // change n altered block ring[n % ring_size]
  // For changes that have left the ring: the latest in each zone of 2^zone_bits blocks.
  std::array<uint64_t, zone_count> zones;
  uint64_t zone_bits;
  ZoneSet empty_zones;  // from version 5 on: those in which every slot is free
};

static_assert(sizeof(Tag) == body_offset - tag_offset && sizeof(ListEntry) == 8);
static_assert(sizeof(Meta) == 1616 && sizeof(MetaBody) <= body_bytes);

// A code page, by its place in its segment.
struct CodePageId {
  size_t segment;
  size_t index;
};

uint32_t block_of(const Meta& meta, CodePageId page);
// Where the values of a code page's slots start.
struct FilterPlace {
  uint32_t block;
  size_t row;
};
FilterPlace filter_place(const Meta& meta, CodePageId page);
// False for a block that is not the place of a code page.
bool find_code_page(const Meta& meta, uint32_t block, CodePageId& page);
// The slots of the segment's code pages that start among these blocks.
Range slots_in(const Meta& meta, size_t segment, Range blocks);
// False for a slot that no code page holds. `row` is its place in the page.
bool find_slot(const Meta& meta, size_t slot, CodePageId& page, size_t& row);

// One page in memory, aligned to 8 bytes. Accessors throw DamagedPage if it is not what they take
// it for.
class Page {
 public:
  Page(void* bytes, uint32_t block) : bytes_(static_cast<std::byte*>(bytes)), block_(block) {}

  // Writes the tag of a zeroed page.
  void initialise(Kind kind) const;

  uint32_t block() const { return block_; }
  Tag& tag() const;
  Tag& tag(Kind expected) const;

  MetaBody& meta_body() const { return *body<MetaBody>(Kind::meta); }
  std::span<double> centre() const { return {body<double>(Kind::centre), body_bytes / 8}; }
  std::span<ListEntry> entries() const { return {body<ListEntry>(Kind::list), body_bytes / 8}; }
  std::byte* overflow() const { return body<std::byte>(Kind::overflow); }
  // Layout::run_slots() for each column in turn.
  uint64_t* filter_values() const { return body<uint64_t>(Kind::filters); }
  // 0 at the end of the list.
  uint32_t next_list_block() const;

  struct Codes {
    // A row's later slots have no TID either.
    bool is_free(size_t place, const Codec& codec) const {
      return !tids[place].used() && codec.later_slots(rows.from(place).rows(1)) == 0;
    }

    RowSpace rows;
    Tid* tids;
  };
  Codes codes(const Layout& layout) const;

 private:
  template <class T>
  T* body(Kind expected) const {
    tag(expected);
    return reinterpret_cast<T*>(bytes_ + body_offset);
  }

  std::byte* bytes_;
  uint32_t block_;
};

// Throws DamagedPage unless every number that is used to find a page or a slot is in range.
void check_meta(const Meta& meta);

}  // namespace pgexact::format
