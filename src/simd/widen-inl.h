// Per-target helpers that read float32 or float64 input as float64 lanes. Highway includes this
// once for each target, so it has a toggling guard in place of #pragma once.
#if defined(PGEXACT_SIMD_WIDEN_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PGEXACT_SIMD_WIDEN_INL_H_
#undef PGEXACT_SIMD_WIDEN_INL_H_
#else
#define PGEXACT_SIMD_WIDEN_INL_H_
#endif

#include <hwy/highway.h>

#include "simd/held-inl.h"
#include "simd/sums.h"

HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

#ifndef PGEXACT_DOUBLE_LANES
#define PGEXACT_DOUBLE_LANES 8
#endif

using Doubles = hn::CappedTag<double, PGEXACT_DOUBLE_LANES>;
using DoubleVec = hn::Vec<Doubles>;
constexpr size_t double_lanes = hn::MaxLanes(Doubles());

HWY_INLINE DoubleVec load_wide(const double* from) { return hn::LoadU(Doubles(), from); }

HWY_INLINE DoubleVec load_wide(const float* from) {
  return hn::PromoteTo(Doubles(), hn::LoadU(hn::Rebind<float, Doubles>(), from));
}

template <Sum sum>
HWY_INLINE DoubleVec accumulate(DoubleVec a, DoubleVec b, DoubleVec total) {
  if constexpr (sum == Sum::squared_difference) {
    const DoubleVec difference = hn::Sub(a, b);
    return hn::MulAdd(difference, difference, total);
  } else if constexpr (sum == Sum::absolute_difference) {
    return hn::Add(hn::Abs(hn::Sub(a, b)), total);
  } else {
    return hn::MulAdd(a, b, total);
  }
}

}  // namespace pgexact::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
