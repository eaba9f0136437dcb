// Finds the principal axes of a sample, and makes a rotation onto them that bounds can rely on.
//
// Nothing here affects an answer: poor axes only make bounds loose.
#pragma once

#include "simd/product.h"
#include "util/thread_pool.h"

namespace pgexact {

// Row-major, and zero at first.
struct FloatMatrix {
  FloatMatrix(size_t row_count, size_t column_count)
      : rows(row_count), columns(column_count), values(rows * columns) {}

  float* operator[](size_t row) { return &values[row * columns]; }
  const float* operator[](size_t row) const { return &values[row * columns]; }

  simd::RightFactor as_factor() const {
    return {rows, columns, [&](size_t i, size_t j) { return (*this)[i][j]; }};
  }
  simd::RightFactor transposed_factor(size_t first_rows) const {
    return {columns, first_rows, [&](size_t i, size_t j) { return (*this)[j][i]; }};
  }

  size_t rows;
  size_t columns;
  std::vector<float> values;
};

// Threads for slow work, which calls `pause` every few milliseconds from any of them.
struct Crew {
  ThreadPool& pool;
  std::function<void()> pause = [] {};

  void run(size_t count, const std::function<void(size_t)>& step) const {
    pool.run(count, [&](size_t i) {
      pause();
      step(i);
    });
  }
};

// Summed in float64.
double dot_product(const float* a, const float* b, size_t count);
// False if the vector is zero.
bool scale_to_unit(float* values, size_t count);

FloatMatrix product(const FloatMatrix& left, const simd::RightFactor& right, const Crew& crew);

// Room for vectors of `dims` dimensions, which zeros pad to a whole number of panels.
inline FloatMatrix padded_rows(size_t count, size_t dims) {
  return {count, round_up(dims, simd::RightFactor::panel_columns)};
}

// An axis in each row, those along which the padded rows vary most first.
FloatMatrix leading_axes(const FloatMatrix& rows, size_t dims, size_t count, const Crew& crew);

// Onto the first `count` axes. It lengthens no vector, even if they are far from orthonormal.
simd::RightFactor rotation_onto(const FloatMatrix& axes, size_t dims, size_t count);
// How far simd::multiply() may misplace a float32 unit vector that it rotates so.
double rotation_rounding(size_t dims, size_t count);

}  // namespace pgexact
