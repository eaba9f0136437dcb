#include "codec/int8/dots_kernel.h"

#include <bit>

#include "simd/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codec/int8/dots_kernel.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/byte_products-inl.h"
#include "simd/pair_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

constexpr size_t line_bytes = 64;

// Sets `total` from as many whole vectors as there are, and returns how many elements that was.
HWY_INLINE size_t add_vectors([[maybe_unused]] const SplitQuery& query,
                              [[maybe_unused]] const int8_t* row,
                              [[maybe_unused]] const char* upcoming,
                              [[maybe_unused]] uint32_t& total) {
  size_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  static_assert(std::endian::native == std::endian::little);
  const hn::CappedTag<int8_t, line_bytes> d8;
  const hn::Repartition<int16_t, decltype(d8)> d16;
  using Sums = hn::Repartition<int32_t, decltype(d8)>;
  constexpr size_t lanes = hn::MaxLanes(d8);
  if (query.dims < lanes) return 0;
  const int16_t* even = query.even.data();
  const int16_t* odd = query.odd.data();
  PairSums<Sums> even_sums, odd_sums;
  const auto add = [&](size_t at) HWY_ATTR {
    const auto pairs = hn::BitCast(d16, hn::LoadU(d8, row + at));
    even_sums.add(hn::ShiftRight<8>(hn::ShiftLeft<8>(pairs)), hn::LoadU(d16, even + at / 2));
    odd_sums.add(hn::ShiftRight<8>(pairs), hn::LoadU(d16, odd + at / 2));
  };
  for (const size_t dims = query.dims; i + line_bytes <= dims; i += line_bytes) {
    __builtin_prefetch(upcoming + i);
#pragma GCC unroll 8
    for (size_t at = 0; at < line_bytes; at += lanes) add(i + at);
  }
  for (; i + lanes <= query.dims; i += lanes) add(i);
  const auto all = hn::Add(even_sums.total(), odd_sums.total());
  total = static_cast<uint32_t>(hn::GetLane(hn::SumOfLanes(Sums(), all)));
#endif
  return i;
}

#if PGEXACT_MAY_HAVE_SDOT
// As add_vectors(). The sums wrap, and their total does not.
HWY_INLINE size_t add_byte_vectors(const SplitQuery& query, const int8_t* row, const char* upcoming,
                                   uint32_t& total) {
  const hn::Full128<int8_t> d8;
  const hn::Full128<uint32_t> d32;
  constexpr size_t lanes = hn::MaxLanes(d8);
  const int8_t* high = query.high.data();
  const int8_t* low = query.low.data();
  // Two sums of each hide the instruction's latency.
  auto highs = hn::Zero(d32), lows = highs, more_highs = highs, more_lows = highs;
  const auto add = [&](size_t at, auto& high_sums, auto& low_sums) HWY_ATTR {
    const auto codes = hn::LoadU(d8, row + at);
    high_sums = add_byte_dots(high_sums, codes, hn::LoadU(d8, high + at));
    low_sums = add_byte_dots(low_sums, codes, hn::LoadU(d8, low + at));
  };
  size_t i = 0;
  for (const size_t dims = query.dims; i + line_bytes <= dims; i += line_bytes) {
    __builtin_prefetch(upcoming + i);
    add(i, highs, lows);
    add(i + lanes, more_highs, more_lows);
    add(i + 2 * lanes, highs, lows);
    add(i + 3 * lanes, more_highs, more_lows);
  }
  for (; i + lanes <= query.dims; i += lanes) add(i, highs, lows);
  const auto all = hn::Add(hn::ShiftLeft<8>(hn::Add(highs, more_highs)), hn::Add(lows, more_lows));
  total = hn::GetLane(hn::SumOfLanes(d32, all));
  return i;
}
#endif

void dots(const SplitQuery& query, const int8_t* rows, size_t count, const void* upcoming,
          int32_t* out) {
  const size_t dims = query.dims;
#if PGEXACT_MAY_HAVE_SDOT
  const bool by_bytes = has_byte_dots();
#endif
  for (size_t row = 0; row < count; ++row) {
    const int8_t* codes = rows + row * dims;
    const char* ahead = static_cast<const char*>(upcoming) + row * dims;
    uint32_t total = 0;  // unsigned, since a damaged page could overflow it
#if PGEXACT_MAY_HAVE_SDOT
    size_t i = by_bytes ? add_byte_vectors(query, codes, ahead, total)
                        : add_vectors(query, codes, ahead, total);
#else
    size_t i = add_vectors(query, codes, ahead, total);
#endif
    __builtin_prefetch(ahead + dims - 1);
    for (; i + 1 < dims; i += 2) {
      total +=
          static_cast<uint32_t>(query.even[i / 2] * codes[i] + query.odd[i / 2] * codes[i + 1]);
    }
    if (i < dims) total += static_cast<uint32_t>(query.even[i / 2] * codes[i]);
    out[row] = static_cast<int32_t>(total);
  }
}

}  // namespace pgexact::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pgexact::simd {

HWY_EXPORT(dots);

void code_dots(const SplitQuery& query, const int8_t* rows, size_t count, const void* upcoming,
               int32_t* out) {
  HWY_DYNAMIC_DISPATCH(dots)(query, rows, count, upcoming, out);
}

}  // namespace pgexact::simd
#endif
