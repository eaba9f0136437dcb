// The CPU's pass over int8 codes.
//
// A few queries take turns on rows that are in cache. Many share a matrix product, which rules out
// nearly every pair before its bound is computed. The batches are the same either way.
#pragma once

#include "codec/codec.h"
#include "codec/int8/formulas.h"

namespace pgexact {

// Whether the row's bound is clearly over `limit`, as nearly all are, which spares the square root.
// Never true for a NaN limit, which is the bound of no_candidate. docs/bounds.md has the margins.
inline bool far_beyond(const BoundCoefficients& query, const RowCoefficients& row, int32_t dot,
                       float limit) {
  const float gap = query.coefficients.floor - closeness(query.coefficients, row, dot);
  if (query.is_product != 0) return gap > limit;
  const float reach = std::abs(limit) + row.error + query.error;
  return gap > 1.001F * reach * reach + 1e-30F;
}

// Coefficients under which may_match() holds for every row whose bound is at or under `limit`.
QueryCoefficients screening_coefficients(const BoundCoefficients& query, float limit);

std::unique_ptr<CpuPass> begin_int8_pass(std::span<const ScanRequest> requests, size_t dims);

}  // namespace pgexact
