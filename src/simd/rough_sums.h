// The sums of sums.h in float32 and in any order, which is several times quicker. Results differ
// between SIMD targets and may overflow, so they can rule a pair out but are never a distance.
#pragma once

#include "simd/sums.h"

namespace pgexact::simd {

// `sum` is Sum::squared_difference or Sum::product_and_norms.
Sums rough_sums(Sum sum, const float* a, const float* b, size_t dims);

}  // namespace pgexact::simd
