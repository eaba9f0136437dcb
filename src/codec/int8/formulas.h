// The few numbers that travel with integer codes, and the expression that joins them.
// Every device evaluates this expression; codec/int8/bounds.h gives the numbers their meaning.
#pragma once

#include <cmath>
#include <cstdint>

#ifdef __CUDACC__
#define PGEXACT_PORTABLE __host__ __device__ inline
#else
#define PGEXACT_PORTABLE inline
#endif

namespace pgexact {

// Part of the index's page format.
struct RowCoefficients {
  float scale;
  float error;
  float offset;
  float extent;
};

struct QueryCoefficients {
  float scale;
  float error_weight;
  float offset_weight;
  float extent_weight;
  float floor;
};

// Fused where that is sure to be fast. A device always gives the same bits for the same
// coefficients.
PGEXACT_PORTABLE float multiply_add(float a, float b, float c) {
#ifdef __CUDA_ARCH__
  return fmaf(a, b, c);
#else
  return a * b + c;
#endif
}

// An upper bound on how close a pair is, from the dot product of its codes. NaN means unknown.
PGEXACT_PORTABLE float closeness(const QueryCoefficients& query, const RowCoefficients& row,
                                 int32_t dot) {
  float value = multiply_add(query.offset_weight, row.offset, query.extent_weight * row.extent);
  value = multiply_add(query.error_weight, row.error, value);
  return multiply_add(query.scale, row.scale * static_cast<float>(dot), value);
}

// False only for a pair that is certainly beyond the query's cutoff.
PGEXACT_PORTABLE bool may_match(const QueryCoefficients& query, const RowCoefficients& row,
                                int32_t dot) {
  return !(closeness(query, row, dot) < query.floor);
}

}  // namespace pgexact
