// The bound on an L1 distance from int8 codes. CUDA and Vulkan compile this too;
// docs/internals/bounds.md proves it.
#pragma once

#include "codec/int8/formulas.h"

PGEXACT_BEGIN_NAMESPACE

// The start of an encoded query. Its residual follows, as floats that zeros pad to a multiple
// of 16.
PGEXACT_STRUCT(L1Query) {
  float error;      // of that residual, and of the sum's terms; infinite if there is no bound
  float root_dims;  // turns a row's Euclidean error into a bound on its L1 error
  float rounding;   // of the sum, as a share of it
  float unused;
};

// `sum` is that of |residual − scale × code| over the dimensions, in float32 and in any order.
PGEXACT_PORTABLE float l1_margin(L1Query query, RowCoefficients row, float sum) {
  return sum * query.rounding + query.error + query.root_dims * row.error;
}

// +∞ for a free slot.
PGEXACT_PORTABLE float l1_bound(L1Query query, RowCoefficients row, float sum) {
  return row.scale < 0 ? INFINITY : sum - l1_margin(query, row, sum);
}

PGEXACT_END_NAMESPACE
