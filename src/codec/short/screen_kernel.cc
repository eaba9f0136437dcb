#include "codec/short/screen_kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codec/short/screen_kernel.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/byte_products-inl.h"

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
  IntVec codes[4];
};

template <size_t bits>
HWY_INLINE Unit load_unit(const std::byte* from) {
  const IntVec mask = hn::Set(Ints(), 0x01010101 * ((1 << bits) - 1));
  const IntVec first = load_words(from);
  const IntVec second = bits == 4 ? load_words(from + line) : hn::ShiftRight<4>(first);
  return {{hn::And(first, mask), hn::And(hn::ShiftRight<bits>(first), mask), hn::And(second, mask),
           hn::And(hn::ShiftRight<bits>(second), mask)}};
}

// Whether this target has the registers for VNNI, which multiplies and adds four bytes at once.
// Highway 1.0.3 can build no target with that instruction, so it is written in assembly.
constexpr bool may_have_vnni = HWY_ARCH_X86 && lanes == 16;

// A query's running products with the rows. Two sums hide the instructions' latency.
template <bool vnni>
struct Products {
  IntVec sums[2];

  HWY_INLINE void add(const Unit& unit, const int8_t* query) {
#if HWY_TARGET == HWY_SCALAR
    for (size_t i = 0; i < 16; ++i) {
      sums[0].raw += (unit.codes[i / 4].raw >> i % 4 * 8 & 255) * query[i];
    }
#else
    const auto* words = reinterpret_cast<const int32_t*>(query);
    if constexpr (vnni) {
#pragma GCC unroll 4
      for (size_t i = 0; i < 4; ++i) {
        asm("vpdpbusd %2%{1to16%}, %1, %0"
            : "+v"(sums[i % 2].raw)
            : "v"(unit.codes[i].raw), "m"(words[i]));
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
    return hn::ConvertTo(Floats(), vnni || lanes == 1
                                       ? hn::Add(sums[0], sums[1])
                                       : hn::RearrangeToOddPlusEven(sums[0], sums[1]));
  }
};

// Adds one section to each query's estimate, and moves `from` and `dim` past it.
template <size_t section, size_t count, bool prefetch, bool vnni>
HWY_INLINE void add_section(const ShortLayout& layout, const std::byte*& from, size_t& dim,
                            ShortScreen* const* queries, FloatVec* estimates) {
  constexpr size_t bits = ShortLayout::bits[section];
  Products<vnni> products[count];
  const int8_t* codes[count];
#pragma GCC unroll 4
  for (size_t q = 0; q < count; ++q) {
    products[q] = {{hn::Zero(Ints()), hn::Zero(Ints())}};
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
  FloatVec lengths;
  FloatVec offsets;
  FloatVec errors[ShortLayout::sections + 1];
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
  const FloatVec guess =
      closeness_at(hn::MulAdd(allowance, hn::Set(d, guessed_error_share), estimate));
  hn::StoreU(most, d, &out.closenesses[rows.first]);
  mark(hn::Not(hn::Or(hn::Lt(most, floor), hn::Lt(rows.lengths, hn::Zero(d)))), rows.first,
       out.kept);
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
      FloatVec estimates[count];
#pragma GCC unroll 4
      for (size_t q = 0; q < count; ++q) estimates[q] = hn::Set(d, queries[q]->query->shift);
      const std::byte* from = start + sizeof own + 4 * row;
      size_t dim = 0;
      add_section<0, count, prefetch, vnni>(layout, from, dim, queries, estimates);
      add_section<1, count, prefetch, vnni>(layout, from, dim, queries, estimates);
      add_section<2, count, prefetch, vnni>(layout, from, dim, queries, estimates);

      RowValues rows{hn::LoadU(d, &own.lengths[row]), hn::LoadU(d, &own.offsets[row]), {}, first};
      IntVec bytes = load_words(&own.errors[row]);
#pragma GCC unroll 4
      for (size_t i = 0; i <= ShortLayout::sections; ++i) {
        rows.errors[i] = hn::Mul(hn::ConvertTo(d, hn::And(bytes, hn::Set(Ints(), 255))),
                                 hn::Set(d, block.error_units[i]));
        bytes = hn::ShiftRight<8>(bytes);
      }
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

}  // namespace

void screen_blocks(const ShortBlocks& in, std::span<ShortScreen* const> queries) {
#if HWY_ARCH_X86
  if (may_have_vnni && __builtin_cpu_supports("avx512vnni")) {
    return screen_all<may_have_vnni>(in, queries);
  }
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
