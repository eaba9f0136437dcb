// Sums of products of int16. Include it after hwy/highway.h, in a file that is compiled per target.
#if defined(PGEXACT_PAIR_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PGEXACT_PAIR_SUMS_INL_H
#undef PGEXACT_PAIR_SUMS_INL_H
#else
#define PGEXACT_PAIR_SUMS_INL_H
#endif

#include <hwy/highway.h>

#include "simd/held-inl.h"

#if HWY_TARGET != HWY_SCALAR
HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {

// For each int32 lane of D, the sum of the products of the two int16 in it. The sums wrap.
template <class D>
class PairSums {
  using Vector = hn::Vec<D>;
  using Pairs = hn::Vec<hn::Repartition<int16_t, D>>;

 public:
  // GCC compiles an implicit constructor for the baseline, where it cannot make Arm's vectors.
  HWY_INLINE PairSums() : low_(hn::Zero(D())), high_(hn::Zero(D())) {}

#if HWY_TARGET == HWY_SVE_256
  // SVE's dot product adds two lanes into 64 bits. One sum takes both, and the other the lower.
  HWY_INLINE void add(Pairs a, Pairs b) {
    const Pairs lower = svreinterpret_s16(svand_x(svptrue_b64(), svreinterpret_u64(a), UINT32_MAX));
    low_ = svreinterpret_s32(svdot(svreinterpret_s64(Vector{low_}), lower, b));
    high_ = svreinterpret_s32(svdot(svreinterpret_s64(Vector{high_}), a, b));
  }
  HWY_INLINE Vector total() const { return svtrn1(Vector{low_}, hn::Sub(high_, low_)); }
#else
  HWY_INLINE void add(Pairs a, Pairs b) {
    low_ = hn::ReorderWidenMulAccumulate(D(), a, b, low_, high_);
  }
  HWY_INLINE Vector total() const { return hn::RearrangeToOddPlusEven(low_, high_); }
#endif

 private:
  Held<Vector> low_;
  Held<Vector> high_;
};

}  // namespace pgexact::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
