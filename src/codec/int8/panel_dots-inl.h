// Dot products of one vector of int16 codes with the rows of a panel, a step at a time. Include it
// after hwy/highway.h, in a file that is compiled per target.
#if defined(PGEXACT_PANEL_DOTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PGEXACT_PANEL_DOTS_INL_H
#undef PGEXACT_PANEL_DOTS_INL_H
#else
#define PGEXACT_PANEL_DOTS_INL_H
#endif

#include <hwy/highway.h>

#include "codec/int8/packing_kernel.h"
#include "simd/pair_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// A lane for each row.
using Ints = hn::CappedTag<int32_t, panel_rows>;
using Floats = hn::Rebind<float, Ints>;
using IntVec = hn::Vec<Ints>;
constexpr size_t lanes = hn::MaxLanes(Ints());

#if HWY_TARGET == HWY_SCALAR

struct Int16Dots {
  int32_t sum;

  HWY_INLINE void start(const int16_t*) { sum = 0; }
  HWY_INLINE void add(const int16_t* one, const int16_t* rows) {
    sum += one[0] * rows[0] + one[1] * rows[1];
  }
  HWY_INLINE IntVec total() const { return hn::Set(Ints(), sum); }
};

#else

using Shorts = hn::Repartition<int16_t, Ints>;
using ShortVec = hn::Vec<Shorts>;

HWY_INLINE ShortVec broadcast(const int16_t* step) {
  int32_t both;
  std::memcpy(&both, step, sizeof both);
  return hn::BitCast(Shorts(), hn::Set(Ints(), both));
}

struct Int16Dots {
  PairSums<Ints> sums;

  HWY_INLINE Int16Dots() {}  // as PairSums explains
  HWY_INLINE void start(const int16_t*) { sums = {}; }
  HWY_INLINE void add(const int16_t* one, const int16_t* rows) {
    sums.add(broadcast(one), hn::LoadU(Shorts(), rows));
  }
  HWY_INLINE IntVec total() const { return sums.total(); }
};

#endif

}  // namespace pgexact::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
