// The bound coefficients that go with integer codes, and the formulas that turn a dot product of
// codes into a bound.
//
// Every device compiles this header, so no formula is written twice. bounds.h computes the
// coefficients, and docs/internals/bounds.md proves the formulas.
#pragma once

#include "search/candidate.h"

PGEXACT_BEGIN_NAMESPACE

// A row's header, and so part of the page format. A slot that holds no row has a negative scale.
PGEXACT_STRUCT(RowCoefficients) {
  float scale;
  float error;
  float offset;
  float extent;
};

PGEXACT_STRUCT(QueryCoefficients) {
  float scale;
  float error_weight;
  float offset_weight;
  float extent_weight;
  float floor;
};

// What a search needs to give each slot its bound.
PGEXACT_STRUCT(BoundCoefficients) {
  QueryCoefficients coefficients;
  float error;          // of the query's codes
  uint32_t is_product;  // or else the bound is on a Euclidean distance
};

// A query for the slots from first_slot up to end_slot, as a GPU kernel takes it.
PGEXACT_STRUCT(RangeQuery) {
  uint32_t first_slot;
  uint32_t end_slot;
  BoundCoefficients coefficients;
};

// An upper bound on how close a pair is; NaN if that is unknown. It is a macro so that a SIMD
// kernel can expand it for vectors: `query` and `row` fetch a coefficient by its name.
#define PGEXACT_CLOSENESS(multiply_add, multiply, query, row, dot)          \
  multiply_add(query(scale), multiply(row(scale), dot),                     \
               multiply_add(query(error_weight), row(error),                \
                            multiply_add(query(offset_weight), row(offset), \
                                         multiply(query(extent_weight), row(extent)))))

// Fused where that is sure to be fast. One device always gives the same bits for the same input.
PGEXACT_PORTABLE float multiply_add(float a, float b, float c) {
#ifdef __CUDA_ARCH__
  return fmaf(a, b, c);
#else
  return a * b + c;
#endif
}

PGEXACT_PORTABLE float multiply(float a, float b) { return a * b; }

PGEXACT_PORTABLE float closeness(QueryCoefficients query, RowCoefficients row, float dot) {
#define PGEXACT_OF_QUERY(name) query.name
#define PGEXACT_OF_ROW(name) row.name
  return PGEXACT_CLOSENESS(multiply_add, multiply, PGEXACT_OF_QUERY, PGEXACT_OF_ROW, dot);
#undef PGEXACT_OF_QUERY
#undef PGEXACT_OF_ROW
}

// For a join: false only for a pair that is certainly beyond the query's cutoff.
PGEXACT_PORTABLE bool may_match(QueryCoefficients query, RowCoefficients row, int32_t dot) {
  return !(closeness(query, row, PGEXACT_CAST(float, dot)) < query.floor);
}

// For a search: a gap rises with the slot's bound.
PGEXACT_PORTABLE float gap_for(BoundCoefficients query, RowCoefficients row, float dot) {
  return query.coefficients.floor - closeness(query.coefficients, row, dot);
}

PGEXACT_PORTABLE Candidate candidate_at(BoundCoefficients query, RowCoefficients row, float gap,
                                        uint32_t slot) {
  if (query.is_product != 0) return make_candidate(gap, slot);
  return make_candidate(sqrtf(gap > 0 ? gap : 0) - (row.error + query.error), slot);
}

// The slot's candidate, or no_candidate if the slot is free.
PGEXACT_PORTABLE Candidate candidate_for(BoundCoefficients query, RowCoefficients row, int32_t dot,
                                         uint32_t slot) {
  if (row.scale < 0) return no_candidate;
  return candidate_at(query, row, gap_for(query, row, PGEXACT_CAST(float, dot)), slot);
}

// `mask_word` is the slot's word of the request's SlotMask.
PGEXACT_PORTABLE bool is_left_out(RangeQuery query, uint32_t mask_word, uint32_t slot) {
  return slot < query.first_slot || slot >= query.end_slot || (mask_word >> slot % 32 & 1) != 0;
}

// The same as candidate_for(), or no_candidate if the request leaves the slot out.
PGEXACT_PORTABLE Candidate requested_candidate(RangeQuery query, Candidate from, uint32_t mask_word,
                                               RowCoefficients row, int32_t dot, uint32_t slot) {
  const Candidate candidate = candidate_for(query.coefficients, row, dot, slot);
  return precedes(candidate, from) || is_left_out(query, mask_word, slot) ? no_candidate
                                                                          : candidate;
}

PGEXACT_END_NAMESPACE
