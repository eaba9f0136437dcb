// Float64 sums over one pair of vectors.
//
// The order of additions is fixed: element i goes to partial sum i % 16, and the partial sums
// fold in halves (8, 4, 2, 1). Every SIMD target and every device follows it, so all that have
// fused multiply-add return the same bits.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pgexact {

inline constexpr size_t partial_sums = 16;

enum class Sum : uint32_t { product, squared_difference, absolute_difference, product_and_norms };

struct Sums {
  double main;
  double aa;  // a·a and b·b, under product_and_norms only
  double bb;
};

namespace simd {

Sums sums(Sum sum, const float* a, const float* b, size_t dims);
Sums sums(Sum sum, const float* a, const double* b, size_t dims);
Sums sums(Sum sum, const double* a, const double* b, size_t dims);

}  // namespace simd
}  // namespace pgexact
