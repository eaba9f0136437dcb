// The sums of sums.h in float32 and in any order, which is several times quicker.
#pragma once

#include "simd/sums.h"

namespace pgexact::simd {

// Of Sum::squared_difference or Sum::product_and_norms.
Sums rough_sums(Sum sum, const float* a, const float* b, size_t dims);

}  // namespace pgexact::simd
