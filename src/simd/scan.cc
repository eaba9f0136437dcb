#include "simd/scan.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/scan.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

constexpr size_t line_bytes = 64;

// Adds the products of as many whole vectors as there are, and returns how many elements that was.
HWY_INLINE size_t add_vectors([[maybe_unused]] const int16_t* query,
                              [[maybe_unused]] const int8_t* row, [[maybe_unused]] size_t dims,
                              [[maybe_unused]] const char* upcoming,
                              [[maybe_unused]] uint32_t& total) {
  size_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  using Words = hn::CappedTag<int16_t, line_bytes / 2>;
  constexpr size_t lanes = hn::MaxLanes(Words());
  const hn::Repartition<int32_t, Words> d32;
  if (dims < lanes) return 0;
  auto low = hn::Zero(d32);
  auto high = hn::Zero(d32);
  const auto add = [&](size_t at) HWY_ATTR {
    const auto codes = hn::PromoteTo(Words(), hn::LoadU(hn::Rebind<int8_t, Words>(), row + at));
    low = hn::ReorderWidenMulAccumulate(d32, codes, hn::LoadU(Words(), query + at), low, high);
  };
  for (; i + line_bytes <= dims; i += line_bytes) {
    __builtin_prefetch(upcoming + i);
#pragma GCC unroll 8
    for (size_t at = 0; at < line_bytes; at += lanes) add(i + at);
  }
  for (; i + lanes <= dims; i += lanes) add(i);
  total = static_cast<uint32_t>(
      hn::GetLane(hn::SumOfLanes(d32, hn::RearrangeToOddPlusEven(low, high))));
#endif
  return i;
}

void dots(const int16_t* query, const int8_t* rows, size_t count, size_t dims, const void* upcoming,
          int32_t* out) {
  for (size_t row = 0; row < count; ++row) {
    const int8_t* codes = rows + row * dims;
    const char* ahead = static_cast<const char*>(upcoming) + row * dims;
    uint32_t total = 0;  // unsigned, since a damaged page could overflow it
    size_t i = add_vectors(query, codes, dims, ahead, total);
    __builtin_prefetch(ahead + dims - 1);
    for (; i < dims; ++i) total += static_cast<uint32_t>(query[i] * codes[i]);
    out[row] = static_cast<int32_t>(total);
  }
}

}  // namespace pgexact::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pgexact::simd {

HWY_EXPORT(dots);

void code_dots(const int16_t* query, const int8_t* rows, size_t count, size_t dims,
               const void* upcoming, int32_t* out) {
  HWY_DYNAMIC_DISPATCH(dots)(query, rows, count, dims, upcoming, out);
}

}  // namespace pgexact::simd
#endif
