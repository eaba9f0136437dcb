#include "codec/short/screen_kernel.h"

#include <utility>

#include "simd/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codec/short/screen_kernel.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/byte_products-inl.h"
#include "simd/held-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {
namespace {
namespace hn = hwy::HWY_NAMESPACE;

// A lane is a row.
using Ints = hn::CappedTag<int32_t, ShortLayout::block_rows>;
using Floats = hn::Rebind<float, Ints>;
using IntVec = hn::Vec<Ints>;
using FloatVec = hn::Vec<Floats>;
constexpr size_t lanes = hn::MaxLanes(Ints());
constexpr size_t line = ShortLayout::line_bytes;
constexpr size_t prefetch_bytes = 4096;

HWY_INLINE IntVec load_words(const void* from) {
  return hn::LoadU(Ints(), static_cast<const int32_t*>(from));
}

// The 16 dimensions of a unit: four vectors, with four codes of a row in each lane.
struct Unit {
  Held<IntVec> codes[4];
};

template <size_t bits>
HWY_INLINE Unit load_unit(const std::byte* from) {
  const IntVec mask = hn::Set(Ints(), 0x01010101 * ((1 << bits) - 1));
  const IntVec first = load_words(from);
  const IntVec second = bits == 4 ? load_words(from + line) : hn::ShiftRight<4>(first);
  return {{hn::And(first, mask), hn::And(hn::ShiftRight<bits>(first), mask), hn::And(second, mask),
           hn::And(hn::ShiftRight<bits>(second), mask)}};
}

// A query's running products with the rows. Two sums hide the instructions' latency.
template <bool vnni>
struct Products {
  Held<IntVec> sums[2];

  // GCC compiles an implicit constructor for the baseline, where it cannot make Arm's vectors.
  HWY_INLINE Products() {}

  HWY_INLINE void add(const Unit& unit, const int8_t* query) {
#if HWY_TARGET == HWY_SCALAR
    for (size_t i = 0; i < 16; ++i) {
      sums[0].raw += (unit.codes[i / 4].raw >> i % 4 * 8 & 255) * query[i];
    }
#elif HWY_TARGET == HWY_SVE_256
    const svint8_t words = svld1rq(svptrue_b8(), query);
    const auto bytes = [&](size_t i) HWY_ATTR { return svreinterpret_s8_s32(unit.codes[i]); };
    sums[0] = svdot_lane_s32(svdot_lane_s32(sums[0], bytes(0), words, 0), bytes(2), words, 2);
    sums[1] = svdot_lane_s32(svdot_lane_s32(sums[1], bytes(1), words, 1), bytes(3), words, 3);
#else
    const auto* words = reinterpret_cast<const int32_t*>(query);
    if constexpr (vnni) {
#pragma GCC unroll 4
      for (size_t i = 0; i < 4; ++i) {
#if PGEXACT_MAY_HAVE_SDOT
        sums[i % 2] = add_byte_dots(sums[i % 2], unit.codes[i], hn::Set(Ints(), words[i]));
#else
        asm("vpdpbusd %2%{1to16%}, %1, %0"
            : "+v"(sums[i % 2].raw)
            : "v"(unit.codes[i].raw), "m"(words[i]));
#endif
      }
    } else {
      // Eight products of at most 15 × 127 fit 16 bits.
      const hn::Repartition<int16_t, Ints> shorts;
      const auto pairs = [&](size_t i) HWY_ATTR {
        return byte_products(hn::BitCast(shorts, unit.codes[i]),
                             hn::BitCast(shorts, hn::Set(Ints(), words[i])));
      };
      const auto all = hn::Add(hn::Add(pairs(0), pairs(1)), hn::Add(pairs(2), pairs(3)));
      sums[0] = hn::ReorderWidenMulAccumulate(Ints(), all, hn::Set(shorts, 1), sums[0], sums[1]);
    }
#endif
  }

  HWY_INLINE FloatVec total() const {
    if (vnni || lanes == 1 || HWY_TARGET == HWY_SVE_256)
      return hn::ConvertTo(Floats(), hn::Add(sums[0], sums[1]));
    return hn::ConvertTo(Floats(), hn::RearrangeToOddPlusEven(sums[0], sums[1]));
  }
};

// Adds one section to each query's estimate, and moves `from` and `dim` past it.
template <size_t section, size_t count, bool prefetch, bool vnni>
HWY_INLINE void add_section(const ShortLayout& layout, const std::byte*& from, size_t& dim,
                            ShortScreen* const* queries, Held<FloatVec>* estimates) {
  constexpr size_t bits = ShortLayout::bits[section];
  Products<vnni> products[count];
  const int8_t* codes[count];
#pragma GCC unroll 4
  for (size_t q = 0; q < count; ++q) {
    products[q].sums[0] = products[q].sums[1] = hn::Zero(Ints());
    codes[q] = queries[q]->query->codes.data();
  }
  for (const size_t end = dim + layout.dims[section]; dim < end; dim += ShortLayout::unit_dims) {
    if (prefetch) __builtin_prefetch(from + prefetch_bytes);
    if (prefetch && bits == 4) __builtin_prefetch(from + prefetch_bytes + line);
    const Unit unit = load_unit<bits>(from);
    from += line * bits / 2;
#pragma GCC unroll 4
    for (size_t q = 0; q < count; ++q) products[q].add(unit, codes[q] + dim);
  }
#pragma GCC unroll 4
  for (size_t q = 0; q < count; ++q) {
    estimates[q] = hn::MulAdd(hn::Set(Floats(), queries[q]->query->scales[section]),
                              products[q].total(), estimates[q]);
  }
}

// What the rows of one vector have besides their codes.
struct RowValues {
  HWY_INLINE RowValues(const ShortRows& own, const ShortBlock& block, size_t row, size_t place)
      : lengths(hn::LoadU(Floats(), &own.lengths[row])),
        offsets(hn::LoadU(Floats(), &own.offsets[row])),
        first(place) {
    IntVec bytes = load_words(&own.errors[row]);
#pragma GCC unroll 4
    for (size_t i = 0; i <= ShortLayout::sections; ++i) {
      errors[i] = hn::Mul(hn::ConvertTo(Floats(), hn::And(bytes, hn::Set(Ints(), 255))),
                          hn::Set(Floats(), block.error_units[i]));
      bytes = hn::ShiftRight<8>(bytes);
    }
  }

  Held<FloatVec> lengths;
  Held<FloatVec> offsets;
  Held<FloatVec> errors[ShortLayout::sections + 1];
  size_t first;
};

HWY_INLINE void mark(hn::Mask<Floats> mask, size_t first, RowBits& bits) {
  uint8_t bytes[8] = {};
  hn::StoreMaskBits(Floats(), mask, bytes);
  bits[first / 64] |= (uint64_t{bytes[0]} | uint64_t{bytes[1]} << 8) << first % 64;
}

void keep_block(size_t first, ShortScreen& out) {
  out.kept[first / 64] |= uint64_t{0xffff} << first % 64;
  std::fill_n(&out.closenesses[first], ShortLayout::block_rows, INFINITY);
}

HWY_INLINE void judge(const RowValues& rows, const ShortBlock& block, FloatVec estimate,
                      ShortScreen& out) {
  const Floats d;
  FloatVec allowance = hn::Set(d, out.query->margin);
#pragma GCC unroll 4
  for (size_t i = 0; i <= ShortLayout::sections; ++i) {
    allowance = hn::MulAdd(hn::Set(d, out.query->lengths[i]), rows.errors[i], allowance);
  }
  const auto closeness_at = [&](FloatVec product) HWY_ATTR {
    const FloatVec scale = rows.lengths;
    const FloatVec offset = rows.offsets;
    const FloatVec error = hn::Set(d, block.largest_error);
    const FloatVec extent = hn::Set(d, block.largest_extent);
#define PGEXACT_OF_QUERY(name) hn::Set(d, out.cutoff.name)
#define PGEXACT_OF_ROW(name) name
    return PGEXACT_CLOSENESS(hn::MulAdd, hn::Mul, PGEXACT_OF_QUERY, PGEXACT_OF_ROW, product);
#undef PGEXACT_OF_QUERY
#undef PGEXACT_OF_ROW
  };
  const FloatVec floor = hn::Set(d, out.cutoff.floor);
  const FloatVec most = closeness_at(hn::Add(estimate, allowance));
  const auto beyond = hn::Or(hn::Lt(most, floor), hn::Lt(rows.lengths, hn::Zero(d)));
  if (hn::AllTrue(d, beyond)) return;
  const FloatVec guess =
      closeness_at(hn::MulAdd(allowance, hn::Set(d, guessed_error_share), estimate));
  hn::StoreU(most, d, &out.closenesses[rows.first]);
  mark(hn::Not(beyond), rows.first, out.kept);
  mark(hn::Ge(guess, floor), rows.first, out.likely);
}

template <size_t count, bool prefetch, bool vnni>
HWY_NOINLINE void screen_for(const ShortBlocks& in, ShortScreen* const* queries) {
  const Floats d;
  const ShortLayout layout = in.layout;
  const std::byte* start = in.rows;
  size_t first = 0;
  for (size_t q = 0; q < count; ++q) queries[q]->kept = queries[q]->likely = {};
  for (const ShortBlock& block : in.blocks) {
    if (is_stale(block)) {
      for (size_t q = 0; q < count; ++q) keep_block(first, *queries[q]);
      first += ShortLayout::block_rows;
      start += layout.block_bytes();
      continue;
    }
    const auto& own = *reinterpret_cast<const ShortRows*>(start);
    for (size_t at = 0; prefetch && at < sizeof own; at += line) {
      __builtin_prefetch(start + prefetch_bytes + at);
    }
    for (size_t row = 0; row < ShortLayout::block_rows; row += lanes, first += lanes) {
      Held<FloatVec> estimates[count];
#pragma GCC unroll 4
      for (size_t q = 0; q < count; ++q) estimates[q] = hn::Set(d, queries[q]->query->shift);
      const std::byte* from = start + sizeof own + 4 * row;
      size_t dim = 0;
      add_section<0, count, prefetch, vnni>(layout, from, dim, queries, estimates);
      add_section<1, count, prefetch, vnni>(layout, from, dim, queries, estimates);
      add_section<2, count, prefetch, vnni>(layout, from, dim, queries, estimates);

      const RowValues rows(own, block, row, first);
#pragma GCC unroll 4
      for (size_t q = 0; q < count; ++q) judge(rows, block, estimates[q], *queries[q]);
    }
    start += layout.block_bytes();
  }
}

// The first query fetches the blocks from memory, and the others share unpacking them.
template <bool vnni>
void screen_all(const ShortBlocks& in, std::span<ShortScreen* const> queries) {
  constexpr size_t together = 4;
  for (size_t q = 0; q < queries.size();) {
    if (queries.size() - q >= together) {
      (q == 0 ? screen_for<together, true, vnni> : screen_for<together, false, vnni>)(in,
                                                                                      &queries[q]);
      q += together;
    } else {
      (q == 0 ? screen_for<1, true, vnni> : screen_for<1, false, vnni>)(in, &queries[q]);
      ++q;
    }
  }
}

#if PGEXACT_MAY_HAVE_VNNI

// Screens for up to 16 queries at once. The lines of a block, unpacked, are the tiles that AMX
// takes. A section need not end with a tile, since the queries' tiles are padded with zeros.
class TileScreen {
 public:
  TileScreen(const ShortBlocks& in, std::span<ShortScreen* const> queries)
      : in_(in), queries_(queries) {
    for (size_t s = 0, first = 0, steps = 0; s < ShortLayout::sections;
         first += in.layout.dims[s++]) {
      for (size_t dim = 0; dim < in.layout.dims[s]; dim += tile_line_bytes, ++section_steps_[s]) {
        const size_t step = steps++;
        starts_[step] = first + dim;
        const __mmask64 inside =
            ~uint64_t{0} >> (64 - std::min<size_t>(64, in.layout.dims[s] - dim));
        for (size_t q = 0; q < queries.size(); ++q) {
          _mm512_store_si512(
              query_tiles_[step][q],
              _mm512_maskz_loadu_epi8(inside, &queries[q]->query->codes[first + dim]));
        }
      }
    }
  }

  // Each block is unpacked one turn early, so that its stores are done when the tiles are loaded.
  void run(const Tiles& tiles) {
    for (ShortScreen* query : queries_) query->kept = query->likely = {};
    unpack(0);
    for (size_t block = 0; block < in_.blocks.size(); ++block) {
      size_t step = 0;
      multiply<0>(tiles, block, step);
      multiply<1>(tiles, block, step);
      multiply<2>(tiles, block, step);
      if (block + 1 < in_.blocks.size()) unpack(block + 1);
      tiles.store<0>(dots_[0], tile_line_bytes);
      tiles.store<1>(dots_[1], tile_line_bytes);
      tiles.store<2>(dots_[2], tile_line_bytes);
      judge_block(block);
    }
  }

 private:
  static constexpr size_t most_steps =
      ShortLayout::most_dims / tile_line_bytes + ShortLayout::sections;

  const std::byte* start_of(size_t block) const {
    return in_.rows + block * in_.layout.block_bytes();
  }

  template <size_t section>
  HWY_INLINE void unpack_section(const std::byte*& from, int32_t*& to) const {
    constexpr size_t bits = ShortLayout::bits[section];
    for (size_t left = in_.layout.dims[section]; left > 0; left -= ShortLayout::unit_dims) {
      __builtin_prefetch(from + 2 * prefetch_bytes);
      if (bits == 4) __builtin_prefetch(from + 2 * prefetch_bytes + line);
      const Unit unit = load_unit<bits>(std::exchange(from, from + line * bits / 2));
#pragma GCC unroll 4
      for (const IntVec codes : unit.codes) hn::Store(codes, Ints(), std::exchange(to, to + lanes));
    }
  }

  void unpack(size_t block) {
    for (size_t at = 0; at < sizeof(ShortRows); at += line) {
      __builtin_prefetch(start_of(block) + 2 * prefetch_bytes + at);
    }
    const std::byte* from = start_of(block) + sizeof(ShortRows);
    int32_t* to = row_lines_[block % 2][0];
    unpack_section<0>(from, to);
    unpack_section<1>(from, to);
    unpack_section<2>(from, to);
  }

  template <int section>
  HWY_INLINE void multiply(const Tiles& tiles, size_t block, size_t& step) const {
    tiles.zero<section>();
    for (const size_t end = step + section_steps_[section]; step < end; ++step) {
      const int32_t* rows = row_lines_[block % 2][starts_[step] / 4];
      // A tile cannot be loaded while it is in use, so two pairs take turns.
      if (step % 2 == 0) {
        tiles.load<4>(query_tiles_[step], tile_line_bytes);
        tiles.load<5>(rows, tile_line_bytes);
        tiles.multiply_add<section, 4, 5>();
      } else {
        tiles.load<6>(query_tiles_[step], tile_line_bytes);
        tiles.load<7>(rows, tile_line_bytes);
        tiles.multiply_add<section, 6, 7>();
      }
    }
  }

  void judge_block(size_t number) const {
    const ShortBlock block = in_.blocks[number];
    const size_t first = number * ShortLayout::block_rows;
    if (is_stale(block)) {
      for (ShortScreen* query : queries_) keep_block(first, *query);
      return;
    }
    const RowValues rows(*reinterpret_cast<const ShortRows*>(start_of(number)), block, 0, first);
    for (size_t q = 0; q < queries_.size(); ++q) {
      const ShortQuery& query = *queries_[q]->query;
      FloatVec estimate = hn::Set(Floats(), query.shift);
#pragma GCC unroll 4
      for (size_t s = 0; s < ShortLayout::sections; ++s) {
        estimate = hn::MulAdd(hn::Set(Floats(), query.scales[s]),
                              hn::ConvertTo(Floats(), load_words(dots_[s][q])), estimate);
      }
      judge(rows, block, estimate, *queries_[q]);
    }
  }

  // Lines that are never written reach only sums that are dropped, or meet zeros.
  alignas(64) int8_t query_tiles_[most_steps][tile_lines][tile_line_bytes];
  alignas(64) int32_t row_lines_[2][ShortLayout::most_dims / 4 + tile_lines][lanes];
  alignas(64) int32_t dots_[ShortLayout::sections][tile_lines][lanes];
  const ShortBlocks& in_;
  std::span<ShortScreen* const> queries_;
  size_t starts_[most_steps];  // each step's first dimension
  size_t section_steps_[ShortLayout::sections] = {};
};

#endif

}  // namespace

void screen_blocks(const ShortBlocks& in, std::span<ShortScreen* const> queries) {
#if PGEXACT_MAY_HAVE_VNNI
  constexpr size_t least_tile_queries = 3;
  if (queries.size() >= least_tile_queries && has_tiles()) {
    const Tiles tiles;
    while (queries.size() >= least_tile_queries) {
      const size_t count = std::min(queries.size(), tile_lines);
      TileScreen(in, queries.first(count)).run(tiles);
      queries = queries.subspan(count);
    }
  }
#endif
#if PGEXACT_MAY_HAVE_BYTE_DOTS
  if (has_byte_dots()) return screen_all<true>(in, queries);
#endif
  screen_all<false>(in, queries);
}

}  // namespace pgexact::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pgexact::simd {

HWY_EXPORT(screen_blocks);

void screen_short(const ShortBlocks& in, std::span<ShortScreen* const> queries) {
  HWY_DYNAMIC_DISPATCH(screen_blocks)(in, queries);
}

}  // namespace pgexact::simd
#endif
