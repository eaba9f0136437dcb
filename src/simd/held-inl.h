// Vectors that are kept in an array or a struct. SVE's own types have no size, so they cannot be.
// Include it after hwy/highway.h, in a file that is compiled per target.
#if defined(PGEXACT_HELD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PGEXACT_HELD_INL_H
#undef PGEXACT_HELD_INL_H
#else
#define PGEXACT_HELD_INL_H
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

#if HWY_TARGET == HWY_SVE_256
template <class Sizeless>
struct Sized {
  typedef Sizeless Type __attribute__((arm_sve_vector_bits(256)));
};

template <class Vector>
using Held = typename Sized<Vector>::Type;
#else
template <class Vector>
using Held = Vector;
#endif

}  // namespace pgexact::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
