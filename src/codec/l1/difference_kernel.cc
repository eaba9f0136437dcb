#include "codec/l1/difference_kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codec/l1/difference_kernel.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/held-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

void sum_differences(const float* query, const EncodedRows& rows, const void* upcoming,
                     float* out) {
  constexpr size_t line_bytes = 64;
  const hn::CappedTag<float, 16> d;
  const hn::RebindToSigned<decltype(d)> d32;
  const hn::Rebind<int8_t, decltype(d)> d8;
  constexpr size_t lanes = hn::MaxLanes(d);
  const size_t dims = rows.size.code;
  for (size_t row = 0; row < rows.count; ++row) {
    const int8_t* codes = codes_of(rows) + row * dims;
    const char* ahead = static_cast<const char*>(upcoming) + row * dims;
    const float scale = coefficients_of(rows)[row].scale;
    const auto scales = hn::Set(d, scale);
    Held<hn::Vec<decltype(d)>> sums[4] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    const auto add = [&](size_t at, auto& sum) HWY_ATTR {
      const auto code = hn::ConvertTo(d, hn::PromoteTo(d32, hn::LoadU(d8, codes + at)));
      sum = hn::Add(sum, hn::Abs(hn::NegMulAdd(scales, code, hn::LoadU(d, query + at))));
    };
    size_t i = 0;
    for (; i + line_bytes <= dims; i += line_bytes) {
      __builtin_prefetch(ahead + i);
#pragma GCC unroll 16
      for (size_t at = 0; at < line_bytes; at += lanes) add(i + at, sums[at / lanes % 4]);
    }
    for (; i + lanes <= dims; i += lanes) add(i, sums[0]);
    __builtin_prefetch(ahead + dims - 1);
    const auto all = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
    float total = hn::GetLane(hn::SumOfLanes(d, all));
    for (; i < dims; ++i) total += std::abs(query[i] - scale * static_cast<float>(codes[i]));
    out[row] = total;
  }
}

}  // namespace pgexact::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pgexact::simd {

HWY_EXPORT(sum_differences);

void absolute_differences(const float* query, const EncodedRows& rows, const void* upcoming,
                          float* out) {
  HWY_DYNAMIC_DISPATCH(sum_differences)(query, rows, upcoming, out);
}

}  // namespace pgexact::simd
#endif
