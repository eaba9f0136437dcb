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
constexpr size_t block_rows = 192;
constexpr size_t width = 2 * double_lanes;

// The sums of a block's rows with a panel's columns.
struct Totals {
  double* values;
  size_t stride;
  bool are_set;  // otherwise they start from 0
};

template <Sum sum, size_t rows>
HWY_INLINE void add_tile(const double* block, size_t first_row, const double* panel, size_t steps,
                         Totals totals) {
  const auto total_at = [&](size_t i) {
    return totals.values + (first_row + i / 2) * totals.stride + i % 2 * double_lanes;
  };
  const double* a = block + first_row * depth;
  Held<DoubleVec> sums[2 * rows];
#pragma GCC unroll 16
  for (size_t i = 0; i < 2 * rows; ++i) {
    sums[i] = totals.are_set ? load_wide(total_at(i)) : hn::Zero(Doubles());
    __builtin_prefetch(total_at(i) + width);
  }
#pragma GCC unroll 4
  for (size_t k = 0; k < steps; ++k) {
    const DoubleVec left = load_wide(panel + k * width);
    const DoubleVec right = load_wide(panel + k * width + double_lanes);
#pragma GCC unroll 8
    for (size_t r = 0; r < rows; ++r) {
      const DoubleVec x = hn::Set(Doubles(), a[r * depth + k]);
      sums[2 * r] = accumulate<sum>(x, left, sums[2 * r]);
      sums[2 * r + 1] = accumulate<sum>(x, right, sums[2 * r + 1]);
    }
  }
#pragma GCC unroll 16
  for (size_t i = 0; i < 2 * rows; ++i) hn::StoreU(sums[i], Doubles(), total_at(i));
}

// Adds dimensions [first, first + steps) for `rows` rows of a, already widened into `block`.
template <Sum sum, class T>
void add_block(const DenseTask<T>& task, const double* block, size_t rows, size_t first,
               size_t steps, double* out) {
  // As many as 16 registers hold. A difference needs some of its own.
  constexpr size_t tile_rows = sum == Sum::product ? 6 : 4;
  HWY_ALIGN double panel[depth * width] = {};
  HWY_ALIGN double edge[block_rows * width];  // the totals of a last panel that is not full
  for (size_t column = 0; column < task.b_rows; column += width) {
    const size_t columns = std::min(width, task.b_rows - column);
    for (size_t j = 0; j < columns; ++j) {
      const T* from = task.b + (column + j) * task.dims + first;
      for (size_t k = 0; k < steps; k += 64 / sizeof(T))
        __builtin_prefetch(from + width * task.dims + k, 0, 2);
      for (size_t k = 0; k < steps; ++k) panel[k * width + j] = from[k];
    }
    Totals totals{out + column, task.out_stride, first > 0};
    if (columns < width) totals = {edge, width, first > 0};
    for (size_t r = 0; r < rows && columns < width && first > 0; ++r) {
      std::fill(std::copy_n(out + r * task.out_stride + column, columns, edge + r * width),
                edge + (r + 1) * width, 0);
    }
    size_t r = 0;
    for (; r + tile_rows <= rows; r += tile_rows)
      add_tile<sum, tile_rows>(block, r, panel, steps, totals);
    for (; r + 2 <= rows; r += 2) add_tile<sum, 2>(block, r, panel, steps, totals);
    if (r < rows) add_tile<sum, 1>(block, r, panel, steps, totals);
    for (r = 0; r < rows && columns < width; ++r)
      std::copy_n(edge + r * width, columns, out + r * task.out_stride + column);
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

// Replaces the values at each index i by change(tag, values, i), in whole vectors and then singly.
template <class Change>
HWY_INLINE void change_each(std::span<double> values, Change change) {
  size_t i = 0;
  const auto go_on = [&](auto d) HWY_ATTR {
    for (; i + hn::Lanes(d) <= values.size(); i += hn::Lanes(d))
      hn::StoreU(change(d, hn::LoadU(d, &values[i]), i), d, &values[i]);
  };
  go_on(Doubles());
  go_on(hn::CappedTag<double, 1>());
}

void square_roots(std::span<double> sums) {
  change_each(sums, [](auto /*d*/, auto sum, size_t /*i*/) HWY_ATTR { return hn::Sqrt(sum); });
}

void cosines(std::span<double> products, double own, const double* others, double tolerance) {
  change_each(products, [&](auto d, auto product, size_t i) HWY_ATTR {
    const auto one = hn::Set(d, 1);
    const auto norms = hn::Sqrt(hn::Mul(hn::Set(d, own), hn::LoadU(d, others + i)));
    const auto cosine = hn::Div(product, norms);
    return hn::IfThenElse(hn::Le(hn::Sub(one, cosine), hn::Set(d, tolerance)), one,
                          hn::IfThenElse(hn::Lt(cosine, hn::Neg(one)), hn::Neg(one), cosine));
  });
}

}  // namespace pgexact::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pgexact::simd {

HWY_EXPORT(dense_narrow);
HWY_EXPORT(dense_wide);
HWY_EXPORT(square_roots);
HWY_EXPORT(cosines);

void dense_sums(const DenseTask<float>& task) { HWY_DYNAMIC_DISPATCH(dense_narrow)(task); }
void dense_sums(const DenseTask<double>& task) { HWY_DYNAMIC_DISPATCH(dense_wide)(task); }
void take_square_roots(std::span<double> sums) { HWY_DYNAMIC_DISPATCH(square_roots)(sums); }
void take_cosines(std::span<double> products, double own, const double* others, double tolerance) {
  HWY_DYNAMIC_DISPATCH(cosines)(products, own, others, tolerance);
}

}  // namespace pgexact::simd
#endif
