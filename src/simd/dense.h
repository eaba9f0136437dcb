// Float64 sums over every pair of two sets of vectors. Each sum runs through the dimensions in
// order, here and on every device, so that their results agree. Any thread may call these.
#pragma once

#include <cstddef>
#include <span>

#include "simd/sums.h"

namespace pgexact::simd {

template <class T>
struct DenseTask {
  Sum sum;  // product_and_norms gives the product alone
  const T* a;
  size_t a_rows;
  const T* b;
  size_t b_rows;
  size_t dims;
  double* out;  // out[i * out_stride + j] is for row i of a and row j of b
  size_t out_stride;
};

void dense_sums(const DenseTask<float>& task);
void dense_sums(const DenseTask<double>& task);

void take_square_roots(std::span<double> sums);

// Turns one vector's products with others into cosines, given the squared norms. A cosine within
// `tolerance` of 1 becomes 1, and a zero vector gives NaN.
void take_cosines(std::span<double> products, double own, const double* others, double tolerance);

}  // namespace pgexact::simd
