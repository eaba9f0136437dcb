// Sums of absolute differences between a float32 query and int8 rows.
#pragma once

#include "codec/int8/int8_codec.h"

namespace pgexact::simd {

// For each row, the sum of |query − scale × code| in float32. `upcoming` is prefetched meanwhile.
void absolute_differences(const float* query, const EncodedRows& rows, const void* upcoming,
                          float* out);

}  // namespace pgexact::simd
