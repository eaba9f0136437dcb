#include "simd/rough_sums.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/rough_sums.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/held-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Adds the elements from `i` on, `vectors` vectors at a time, and returns where it stopped.
template <Sum sum, size_t vectors, class D>
HWY_INLINE size_t add_from(D d, size_t i, const float* a, const float* b, size_t dims, Sums& sums) {
  Held<hn::Vec<D>> main[vectors], aa[vectors], bb[vectors];
#pragma GCC unroll 4
  for (size_t j = 0; j < vectors; ++j) main[j] = aa[j] = bb[j] = hn::Zero(d);
  for (; i + vectors * hn::Lanes(d) <= dims; i += vectors * hn::Lanes(d)) {
#pragma GCC unroll 4
    for (size_t j = 0; j < vectors; ++j) {
      const auto x = hn::LoadU(d, a + i + j * hn::Lanes(d));
      const auto y = hn::LoadU(d, b + i + j * hn::Lanes(d));
      if constexpr (sum == Sum::squared_difference) {
        main[j] = hn::MulAdd(hn::Sub(x, y), hn::Sub(x, y), main[j]);
      } else {
        main[j] = hn::MulAdd(x, y, main[j]);
        aa[j] = hn::MulAdd(x, x, aa[j]);
        bb[j] = hn::MulAdd(y, y, bb[j]);
      }
    }
  }
#pragma GCC unroll 4
  for (size_t j = 1; j < vectors; ++j) {
    main[0] = hn::Add(main[0], main[j]);
    aa[0] = hn::Add(aa[0], aa[j]);
    bb[0] = hn::Add(bb[0], bb[j]);
  }
  const auto total = [d](hn::Vec<D> lanes)
                         HWY_ATTR { return hn::GetLane(hn::SumOfLanes(d, lanes)); };
  sums.main += total(main[0]);
  if constexpr (sum == Sum::product_and_norms) {
    sums.aa += total(aa[0]);
    sums.bb += total(bb[0]);
  }
  return i;
}

template <Sum sum>
HWY_INLINE Sums rough_sums_of(const float* a, const float* b, size_t dims) {
  Sums sums{};
  size_t done = add_from<sum, 2>(hn::ScalableTag<float>(), 0, a, b, dims, sums);
  if (done < dims) done = add_from<sum, 1>(hn::CappedTag<float, 4>(), done, a, b, dims, sums);
  if (done < dims) add_from<sum, 1>(hn::CappedTag<float, 1>(), done, a, b, dims, sums);
  return sums;
}

Sums any_rough_sums(Sum sum, const float* a, const float* b, size_t dims) {
  return sum == Sum::squared_difference ? rough_sums_of<Sum::squared_difference>(a, b, dims)
                                        : rough_sums_of<Sum::product_and_norms>(a, b, dims);
}

}  // namespace pgexact::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pgexact::simd {

HWY_EXPORT(any_rough_sums);

Sums rough_sums(Sum sum, const float* a, const float* b, size_t dims) {
  return HWY_DYNAMIC_DISPATCH(any_rough_sums)(sum, a, b, dims);
}

}  // namespace pgexact::simd
#endif
