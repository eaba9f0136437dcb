#include "simd/product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/product.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/held-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

constexpr size_t panel = RightFactor::panel_columns;
using Columns = hn::CappedTag<float, panel / 2>;
constexpr size_t column_lanes = hn::MaxLanes(Columns());

// Adds one run of terms to two vectors of columns, for `rows` rows.
template <size_t rows>
HWY_INLINE void add_run(const float* left, const RightFactor& shape, const float* right,
                        size_t terms, float* out) {
  const Columns d;
  Held<hn::Vec<Columns>> sums[2 * rows];
#pragma GCC unroll 16
  for (auto& sum : sums) sum = hn::Zero(d);
  for (size_t k = 0; k < terms; ++k) {
#pragma GCC unroll 16
    for (size_t i = 0; i < 2 * rows; ++i) {
      sums[i] = hn::MulAdd(hn::Set(d, left[i / 2 * shape.rows + k]),
                           hn::LoadU(d, right + k * panel + i % 2 * column_lanes), sums[i]);
    }
  }
#pragma GCC unroll 16
  for (size_t i = 0; i < 2 * rows; ++i) {
    float* to = out + i / 2 * shape.columns + i % 2 * column_lanes;
    hn::StoreU(hn::Add(hn::LoadU(d, to), sums[i]), d, to);
  }
}

void product(const float* left, size_t left_rows, const RightFactor& right, float* out) {
  constexpr size_t tile_rows = 4;
  std::fill_n(out, left_rows * right.columns, 0);
  for (size_t first = 0; first < right.columns; first += panel) {
    for (size_t k = 0; k < right.rows; k += product_run) {
      const size_t terms = std::min(product_run, right.rows - k);
      for (size_t row = 0; row < left_rows; row += left_rows - row >= tile_rows ? tile_rows : 1) {
        for (size_t at = 0; at < panel; at += 2 * column_lanes) {
          const float* from = &right.values[first * right.rows + k * panel + at];
          float* to = out + row * right.columns + first + at;
          if (left_rows - row >= tile_rows) {
            add_run<tile_rows>(left + row * right.rows + k, right, from, terms, to);
          } else {
            add_run<1>(left + row * right.rows + k, right, from, terms, to);
          }
        }
      }
    }
  }
}

}  // namespace pgexact::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pgexact::simd {

HWY_EXPORT(product);

void multiply(const float* left, size_t left_rows, const RightFactor& right, float* out) {
  HWY_DYNAMIC_DISPATCH(product)(left, left_rows, right, out);
}

}  // namespace pgexact::simd
#endif
