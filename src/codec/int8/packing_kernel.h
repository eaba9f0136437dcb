// How codes lie in memory for the many-to-many kernel, which takes 32 bits of a vector a step.
//
// int16 codes go two to a step. int8 codes go four to a step and twice as fast, because their
// products are summed in 16 bits over a run of 64 dimensions. Each half of a step has its own sum,
// so a run has two groups: dimensions 0, 1, 4, 5, … and 2, 3, 6, 7, …. The caller must keep each
// group's dot product within int16, and a query's codes within ±64.
//
// Where the CPU sums products of bytes in 32 bits, they need no groups and no such limits. That is
// the packing `vnni`, on Arm too, where both sides' bytes are signed.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "util/range.h"

namespace pgexact::simd {

enum class Packing { int16, int8, vnni };

// The quicker of the last two, on this CPU.
Packing byte_packing();

inline constexpr size_t run_dims = 64;
// Sizes and offsets here count int16s, whatever they hold. A run of int8 codes starts with a step
// that the sums start from: the CPU multiplies unsigned bytes by signed ones, so a row's codes are
// raised by 128, and the query's first step cancels that.
inline constexpr size_t run_size = 2 + run_dims / 2;

constexpr size_t packed_size(Packing packing, size_t dims) {
  if (packing == Packing::int16) return dims + dims % 2;
  return divide_up(dims, run_dims) * (packing == Packing::int8 ? run_size : run_dims / 2);
}

// Queries lie one after another. Rows lie in panels of 16, a step of each in turn.
inline constexpr size_t panel_rows = 16;
inline constexpr size_t panel_row_multiple = 64;

// How many to make room for, on either side, since the kernel reads whole tiles.
constexpr size_t stored_rows(size_t rows) {
  return round_up(rows, panel_row_multiple) + panel_row_multiple;
}

// Where a row's first step is.
inline size_t panel_offset(size_t row, size_t size) {
  return row / panel_rows * panel_rows * size + row % panel_rows * 2;
}

// Writes a row's codes as int16, from its panel_offset() on.
template <class Code>
void store_in_panel(const Code* codes, size_t dims, int16_t* to) {
  for (size_t first = 0; first < dims; first += run_dims) {
    int16_t wide[run_dims] = {};
    const size_t count = std::min(run_dims, dims - first);
    std::copy_n(codes + first, count, wide);
    for (size_t i = 0; i < count; i += 2) {
      std::memcpy(to + (first + i) * panel_rows, wide + i, 2 * sizeof(int16_t));
    }
  }
}

// These read whole runs: zeros must follow the last dimension.
void pack_query(Packing packing, const int16_t* codes, size_t dims, int16_t* to);
void pack_row(Packing packing, const int16_t* codes, size_t dims, int16_t* to);
double largest_group_norm(const double* values, size_t dims);

}  // namespace pgexact::simd
