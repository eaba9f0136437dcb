// The many-to-many kernel: int16 dot products, tested against each query's cutoff while they are
// still in registers, so that only the pairs that may match reach memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "simd/terms.h"

namespace pgexact {

struct Pair {
  uint32_t query;
  uint32_t row;
};

namespace simd {

// Candidates are stored in panels of 16 rows, two dimensions at a time. Storage is a whole number
// of `screen_row_multiple` rows, and every vector an even number of codes.
inline constexpr size_t panel_rows = 16;
inline constexpr size_t screen_row_multiple = 64;

inline size_t panel_offset(size_t row, size_t dim, size_t code_dims) {
  return row / panel_rows * panel_rows * code_dims + dim / 2 * 2 * panel_rows +
         row % panel_rows * 2 + dim % 2;
}

// Writes one row's codes; `to` is at its panel_offset() for dimension 0.
template <class Code>
void store_in_panel(const Code* codes, size_t dims, int16_t* to) {
  constexpr size_t run = 64;
  for (size_t first = 0; first < dims; first += run) {
    int16_t wide[run] = {};
    const size_t count = std::min(run, dims - first);
    std::copy_n(codes + first, count, wide);
    for (size_t i = 0; i < count; i += 2) {
      std::memcpy(to + (first + i) * panel_rows, wide + i, 2 * sizeof(int16_t));
    }
  }
}

struct ScreenTask {
  const int16_t* query_codes;     // row-major, from query 0
  const QueryTerms* query_terms;  // from first_query
  size_t first_query;
  size_t queries;
  const int16_t* row_codes;   // panels, from row 0
  const RowTerms* row_terms;  // from row 0
  size_t first_row;
  size_t rows;
  size_t code_dims;
};

// Appends every pair for which may_match() holds.
void screen(const ScreenTask& task, std::vector<Pair>& out);

}  // namespace simd
}  // namespace pgexact
