// The one-to-many kernel: an int16 query against rows of int8 codes.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pgexact::simd {

// out[i] = query · (row i). The rows are back to back. As each byte is read, the byte at the same
// distance from `upcoming` is prefetched; that address need not be valid.
void code_dots(const int16_t* query, const int8_t* rows, size_t count, size_t dims,
               const void* upcoming, int32_t* out);

}  // namespace pgexact::simd
