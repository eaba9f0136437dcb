#include "simd/dense.h"

#include <algorithm>
#include <memory>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/dense.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {

// A panel of b (depth × width) stays in L1 while a block of a (block_rows × depth) streams from L2.
constexpr size_t depth = 192;
constexpr size_t block_rows = 120;
constexpr size_t width = 2 * double_lanes;
constexpr size_t tile_rows = 5;

template <Sum sum, size_t rows>
HWY_INLINE void add_tile(const double* a, const double* panel, size_t steps, double* totals) {
  Held<DoubleVec> left[rows];
  Held<DoubleVec> right[rows];
  for (size_t r = 0; r < rows; ++r) {
    left[r] = load_wide(totals + r * width);
    right[r] = load_wide(totals + r * width + double_lanes);
  }
  for (size_t k = 0; k < steps; ++k) {
    const DoubleVec b_left = load_wide(panel + k * width);
    const DoubleVec b_right = load_wide(panel + k * width + double_lanes);
#pragma GCC unroll 8
    for (size_t r = 0; r < rows; ++r) {
      const DoubleVec x = hn::Set(Doubles(), a[r * depth + k]);
      left[r] = accumulate<sum>(x, b_left, left[r]);
      right[r] = accumulate<sum>(x, b_right, right[r]);
    }
  }
  for (size_t r = 0; r < rows; ++r) {
    hn::StoreU(left[r], Doubles(), totals + r * width);
    hn::StoreU(right[r], Doubles(), totals + r * width + double_lanes);
  }
}

// Adds dimensions [first, first + steps) for `rows` rows of a, already widened into `block`.
template <Sum sum, class T>
void add_block(const DenseTask<T>& task, const double* block, size_t rows, size_t first,
               size_t steps, double* out) {
  HWY_ALIGN double panel[depth * width] = {};
  HWY_ALIGN double totals[block_rows * width];
  for (size_t column = 0; column < task.b_rows; column += width) {
    const size_t columns = std::min(width, task.b_rows - column);
    for (size_t j = 0; j < columns; ++j) {
      const T* from = task.b + (column + j) * task.dims + first;
      for (size_t k = 0; k < steps; ++k) panel[k * width + j] = from[k];
    }
    for (size_t r = 0; r < rows; ++r) {
      const double* from = out + r * task.out_stride + column;
      for (size_t j = 0; j < width; ++j) {
        totals[r * width + j] = first > 0 && j < columns ? from[j] : 0;
      }
    }
    size_t r = 0;
    for (; r + tile_rows <= rows; r += tile_rows) {
      add_tile<sum, tile_rows>(block + r * depth, panel, steps, totals + r * width);
    }
    for (; r < rows; ++r) add_tile<sum, 1>(block + r * depth, panel, steps, totals + r * width);
    for (r = 0; r < rows; ++r) {
      std::copy_n(totals + r * width, columns, out + r * task.out_stride + column);
    }
  }
}

template <class T>
void any_dense(const DenseTask<T>& task) {
  const auto block =
      std::make_unique_for_overwrite<double[]>(std::min(block_rows, task.a_rows) * depth);
  for (size_t row = 0; row < task.a_rows; row += block_rows) {
    const size_t rows = std::min(block_rows, task.a_rows - row);
    double* out = task.out + row * task.out_stride;
    for (size_t first = 0; first < task.dims; first += depth) {
      const size_t steps = std::min(depth, task.dims - first);
      for (size_t r = 0; r < rows; ++r) {
        std::copy_n(task.a + (row + r) * task.dims + first, steps, block.get() + r * depth);
      }
      if (task.sum == Sum::squared_difference) {
        add_block<Sum::squared_difference>(task, block.get(), rows, first, steps, out);
      } else if (task.sum == Sum::absolute_difference) {
        add_block<Sum::absolute_difference>(task, block.get(), rows, first, steps, out);
      } else {
        add_block<Sum::product>(task, block.get(), rows, first, steps, out);
      }
    }
  }
}

void dense_narrow(const DenseTask<float>& task) { any_dense(task); }
void dense_wide(const DenseTask<double>& task) { any_dense(task); }

}  // namespace pgexact::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pgexact::simd {

HWY_EXPORT(dense_narrow);
HWY_EXPORT(dense_wide);

void dense_sums(const DenseTask<float>& task) { HWY_DYNAMIC_DISPATCH(dense_narrow)(task); }
void dense_sums(const DenseTask<double>& task) { HWY_DYNAMIC_DISPATCH(dense_wide)(task); }

}  // namespace pgexact::simd
#endif
