// Sums over one pair, in at most 256-bit vectors.
#include "simd/sums.h"

// These run between long stretches of the server's own code, all of which 512-bit arithmetic would
// slow down on CPUs that lower their clock for it.
#define PGEXACT_DOUBLE_LANES 4

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/sums.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {

constexpr size_t vectors = partial_sums / double_lanes;
// The first vector is most often a stored one, and not in the cache.
constexpr size_t prefetch_bytes = 1024;

// Every loop over these is unrolled, or they would live on the stack.
struct Partials {
  Held<DoubleVec> parts[vectors];

  HWY_INLINE Partials() {
#pragma GCC unroll 16
    for (auto& part : parts) part = hn::Zero(Doubles());
  }

  HWY_INLINE double fold() {
#pragma GCC unroll 4
    for (size_t half = vectors / 2; half > 0; half /= 2) {
#pragma GCC unroll 8
      for (size_t i = 0; i < half; ++i) parts[i] = hn::Add(parts[i], parts[i + half]);
    }
    double lanes[double_lanes];
    hn::StoreU(parts[0], Doubles(), lanes);
    for (size_t half = double_lanes / 2; half > 0; half /= 2) {
      for (size_t i = 0; i < half; ++i) lanes[i] += lanes[i + half];
    }
    return lanes[0];
  }
};

template <Sum sum, class A, class B>
HWY_INLINE void add_group(const A* a, const B* b, Partials& main, Partials& aa, Partials& bb) {
#pragma GCC unroll 16
  for (size_t i = 0; i < vectors; ++i) {
    const DoubleVec x = load_wide(a + i * double_lanes);
    const DoubleVec y = load_wide(b + i * double_lanes);
    main.parts[i] = accumulate<sum>(x, y, main.parts[i]);
    if constexpr (sum == Sum::product_and_norms) {
      aa.parts[i] = hn::MulAdd(x, x, aa.parts[i]);
      bb.parts[i] = hn::MulAdd(y, y, bb.parts[i]);
    }
  }
}

template <Sum sum, class A, class B>
Sums sums_of(const A* a, const B* b, size_t dims) {
  Partials main;
  Partials aa;
  Partials bb;
  size_t i = 0;
  for (; i + partial_sums <= dims; i += partial_sums) {
    __builtin_prefetch(reinterpret_cast<const char*>(a + i) + prefetch_bytes);
    add_group<sum>(a + i, b + i, main, aa, bb);
  }
  if (i < dims) {
    // No memcpy: any call would move the sums to the stack, with a tail or without.
    A a_tail[partial_sums];
    B b_tail[partial_sums];
#pragma GCC unroll 16
    for (size_t j = 0; j < partial_sums; ++j) {
      a_tail[j] = i + j < dims ? a[i + j] : 0;
      b_tail[j] = i + j < dims ? b[i + j] : 0;
    }
    add_group<sum>(a_tail, b_tail, main, aa, bb);
  }
  if constexpr (sum == Sum::product_and_norms) return {main.fold(), aa.fold(), bb.fold()};
  return {main.fold(), 0, 0};
}

template <class A, class B>
HWY_INLINE Sums any_sums(Sum sum, const A* a, const B* b, size_t dims) {
  switch (sum) {
    case Sum::product:
      return sums_of<Sum::product>(a, b, dims);
    case Sum::squared_difference:
      return sums_of<Sum::squared_difference>(a, b, dims);
    case Sum::absolute_difference:
      return sums_of<Sum::absolute_difference>(a, b, dims);
    case Sum::product_and_norms:
      break;
  }
  return sums_of<Sum::product_and_norms>(a, b, dims);
}

Sums sums_narrow(Sum sum, const float* a, const float* b, size_t dims) {
  return any_sums(sum, a, b, dims);
}
Sums sums_mixed(Sum sum, const float* a, const double* b, size_t dims) {
  return any_sums(sum, a, b, dims);
}
Sums sums_wide(Sum sum, const double* a, const double* b, size_t dims) {
  return any_sums(sum, a, b, dims);
}

}  // namespace pgexact::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pgexact::simd {

HWY_EXPORT(sums_narrow);
HWY_EXPORT(sums_mixed);
HWY_EXPORT(sums_wide);

Sums sums(Sum sum, const float* a, const float* b, size_t dims) {
  return HWY_DYNAMIC_DISPATCH(sums_narrow)(sum, a, b, dims);
}
Sums sums(Sum sum, const float* a, const double* b, size_t dims) {
  return HWY_DYNAMIC_DISPATCH(sums_mixed)(sum, a, b, dims);
}
Sums sums(Sum sum, const double* a, const double* b, size_t dims) {
  return HWY_DYNAMIC_DISPATCH(sums_wide)(sum, a, b, dims);
}

}  // namespace pgexact::simd
#endif
