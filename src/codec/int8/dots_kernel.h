// The one-to-many kernel: an int16 query against rows of int8 codes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace pgexact::simd {

// A query's codes, with the even and the odd dimensions apart. Shifts split a row's bytes the same
// way, with half the loads and none of the shuffles that widening them in order takes.
struct SplitQuery {
  explicit SplitQuery(std::span<const int16_t> codes) : dims(codes.size()) {
    even.reserve(dims / 2 + 1);
    odd.reserve(dims / 2);
    for (size_t i = 0; i < dims; ++i) (i % 2 == 0 ? even : odd).push_back(codes[i]);
#ifdef __aarch64__
    for (const int16_t code : codes) {
      low.push_back(static_cast<int8_t>(code));
      high.push_back(static_cast<int8_t>((code - low.back()) >> 8));
    }
#endif
  }

  size_t dims;
  std::vector<int16_t> even;
  std::vector<int16_t> odd;
  // For Arm's dot product of bytes: a code is 256 × high + low.
  std::vector<int8_t> high;
  std::vector<int8_t> low;
};

// out[i] = query · (row i). The rows are back to back. As each byte is read, the byte at the same
// distance from `upcoming` is prefetched; that address need not be valid.
void code_dots(const SplitQuery& query, const int8_t* rows, size_t count, const void* upcoming,
               int32_t* out);

}  // namespace pgexact::simd
