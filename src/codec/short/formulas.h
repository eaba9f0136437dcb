// What short codes keep besides their bits, and how a GPU turns their product into a bound.
//
// Every device compiles this header. docs/bounds.md proves the formulas.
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

// One row's part of a ShortRows.
PGEXACT_STRUCT(ShortRow) {
  float length;
  float offset;
  uint32_t errors;
};

PGEXACT_STRUCT(ShortCandidates) {
  Candidate least;  // the slot's int8 candidate is not under this
  Candidate guess;
};

// A guess allows for this share of a row's errors, since those of a near row tend to add to its
// product.
PGEXACT_CONSTANT float guessed_error_share = 0.25F;

// Whether the block's int8 rows have changed since it was encoded. It then rules nothing out.
PGEXACT_PORTABLE bool is_stale(ShortBlock block) { return block.largest_error < 0; }

// Both are no_candidate for a slot that is free, or that the request leaves out.
PGEXACT_PORTABLE ShortCandidates short_candidates(RangeQuery query, ShortWeights weights,
                                                  uint32_t mask_word, ShortBlock block,
                                                  ShortRow row, float estimate, uint32_t slot) {
  ShortCandidates found = {no_candidate, no_candidate};
  if (is_left_out(query, mask_word, slot)) return found;
  if (is_stale(block)) found.least = make_candidate(-INFINITY, slot);
  if (is_stale(block) || row.length < 0) return found;
  float allowance = weights.margin;
  for (int i = 0; i < 4; ++i) {
    const float error = PGEXACT_CAST(float, row.errors >> 8 * i & 255) * block.error_units[i];
    allowance = multiply_add(weights.lengths[i], error, allowance);
  }
  const RowCoefficients widest = {row.length, block.largest_error, row.offset,
                                  block.largest_extent};
  const float gap = gap_for(query.coefficients, widest, estimate + allowance);
  // The gap is narrowed for a square root that is not correctly rounded.
  found.least = candidate_at(query.coefficients, widest, gap - fabsf(gap) * 0x1p-18F, slot);
  found.guess = make_candidate(
      gap_for(query.coefficients, widest, multiply_add(allowance, guessed_error_share, estimate)),
      slot);
  return found;
}

PGEXACT_END_NAMESPACE
