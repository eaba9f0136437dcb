// A float32 matrix product with a known rounding error, for rotating vectors onto other axes.
//
// Thread-safe: a RightFactor does not change once it is made.
#pragma once

#include <cstddef>
#include <vector>

#include "util/range.h"

namespace pgexact::simd {

// A matrix in panels of columns, each of which the kernel reads from start to end.
struct RightFactor {
  static constexpr size_t panel_columns = 32;

  template <class At>
  RightFactor(size_t row_count, size_t column_count, const At& at)
      : rows(row_count), columns(round_up(column_count, panel_columns)), values(rows * columns) {
    for (size_t first = 0; first < column_count; first += panel_columns) {
      for (size_t row = 0; row < rows; ++row) {
        for (size_t i = 0; i < std::min(panel_columns, column_count - first); ++i) {
          values[first * rows + row * panel_columns + i] = at(row, first + i);
        }
      }
    }
  }

  size_t rows;
  size_t columns;  // with the zeros that fill the last panel
  std::vector<float> values;
};

// Terms are summed in runs of this many, and then the runs are.
inline constexpr size_t product_run = 64;

// An element of the product errs by at most this share of the sum of its terms' magnitudes.
inline double product_rounding(size_t terms) {
  return 1.01 * 0x1p-24 * static_cast<double>(product_run + divide_up(terms, product_run) + 1);
}

// out = left × right. Both are row-major: `left` has right.rows columns, and `out` right.columns.
void multiply(const float* left, size_t left_rows, const RightFactor& right, float* out);

}  // namespace pgexact::simd
