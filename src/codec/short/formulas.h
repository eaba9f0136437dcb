// What short codes keep besides their bits, and how a GPU turns their product into a bound.
//
// Every device compiles this header. docs/internals/bounds.md proves the formulas.
#pragma once

#include "codec/int8/formulas.h"

PGEXACT_BEGIN_NAMESPACE

// What a block's rows share.
PGEXACT_STRUCT(ShortBlock) {
  float error_units[4];  // for each section, and the tail
  float largest_error;   // of their bound coefficients; negative if the block is stale
  float largest_extent;
};

// For a row of length 1, the product of its int8 codes with a query's is about `shift` plus each
// section's scale times its product of short codes. It is at most `margin` plus each length times
// the row's error more than that.
PGEXACT_STRUCT(ShortWeights) {
  float scales[3];
  float lengths[4];
  float shift;
  float margin;
};

// One row of a block. Its coefficients have its length for a scale, and the block's largest error
// and extent.
PGEXACT_STRUCT(ShortRow) {
  RowCoefficients coefficients;
  float errors[4];
};

// Values for gap_for() to give. Both are NaN for a slot that is free, or that the request leaves
// out.
PGEXACT_STRUCT(ShortGaps) {
  float least;  // that of the slot's int8 code is not under this
  float guess;
};

// A guess allows for this share of a row's errors, since those of a near row tend to add to its
// product.
PGEXACT_CONSTANT float guessed_error_share = 0.25F;

// Whether the block's int8 rows have changed since it was encoded. It then rules nothing out.
PGEXACT_PORTABLE bool is_stale(ShortBlock block) { return block.largest_error < 0; }

// From the row's entries in a ShortRows.
PGEXACT_PORTABLE ShortRow short_row(ShortBlock block, float length, float offset, uint32_t errors) {
  ShortRow row = {{length, block.largest_error, offset, block.largest_extent}, {0, 0, 0, 0}};
  for (int i = 0; i < 4; ++i)
    row.errors[i] = PGEXACT_CAST(float, errors >> 8 * i & 255) * block.error_units[i];
  if (is_stale(block)) row.coefficients.scale = NAN;
  return row;
}

PGEXACT_PORTABLE ShortGaps short_gaps(BoundCoefficients query, ShortWeights weights, ShortRow row,
                                      float estimate, bool left_out) {
  float allowance = weights.margin;
  for (int i = 0; i < 4; ++i)
    allowance = multiply_add(weights.lengths[i], row.errors[i], allowance);
  const float least = gap_for(query, row.coefficients, estimate + allowance);
  const float guess =
      gap_for(query, row.coefficients, multiply_add(allowance, guessed_error_share, estimate));
  const bool absent = left_out || row.coefficients.scale < 0;
  const ShortGaps gaps = {absent ? NAN : fmaxf(least, -INFINITY), absent ? NAN : guess};
  return gaps;
}

// Whether the int8 candidate of a slot with this least gap may be under the limit.
PGEXACT_PORTABLE bool survives(BoundCoefficients query, ShortBlock block, float gap,
                               Candidate limit) {
  const RowCoefficients widest = {0, is_stale(block) ? INFINITY : block.largest_error, 0, 0};
  // The gap is narrowed for a square root that is not correctly rounded.
  const float narrowed = gap - fabsf(gap) * (1.0F / (1 << 18));
  return gap >= -INFINITY && !precedes(limit, candidate_at(query, widest, narrowed, 0));
}

PGEXACT_END_NAMESPACE
