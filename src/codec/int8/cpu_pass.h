// The CPU's pass over int8 codes.
//
// A few queries take turns on rows that are in cache. Many share a matrix product, which rules out
// nearly every pair before its bound is computed. The batches are the same either way.
#pragma once

#include <array>

#include "codec/int8/dots_kernel.h"
#include "codec/int8/int8_codec.h"

namespace pgexact {

// Whether the row's bound is clearly over `limit`, as nearly all are, which spares the square root.
// Never true for no_candidate's limit, a NaN. docs/internals/bounds.md has the margins.
inline bool far_beyond(const BoundCoefficients& query, const RowCoefficients& row, int32_t dot,
                       float limit) {
  const float gap = gap_for(query, row, static_cast<float>(dot));
  if (query.is_product != 0) return gap > limit;
  const float reach = std::abs(limit) + row.error + query.error;
  return gap > 1.001F * reach * reach + 1e-30F;
}

// Offers the rows that may be under the selector's limit to it. `upcoming` is prefetched meanwhile.
template <class AnySelector>
void offer_rows(BoundCoefficients query, const simd::SplitQuery& codes, size_t first_slot,
                const EncodedRows& rows, const void* upcoming, AnySelector& selector) {
  std::array<int32_t, 64> dots;
  for (size_t done = 0; done < rows.count; done += dots.size()) {
    const size_t count = std::min(dots.size(), rows.count - done);
    simd::code_dots(codes, codes_of(rows) + done * codes.dims, count,
                    static_cast<const char*>(upcoming) + done * codes.dims, dots.data());
    const float limit = bound_of(selector.limit());
    const RowCoefficients* coefficients = coefficients_of(rows) + done;
    for (size_t i = 0; i < count; ++i) {
      if (far_beyond(query, coefficients[i], dots[i], limit)) continue;
      const auto slot = static_cast<uint32_t>(first_slot + done + i);
      selector.offer(candidate_for(query, coefficients[i], dots[i], slot));
    }
  }
}

// Coefficients under which may_match() holds for every row whose bound is at or under `limit`.
QueryCoefficients screening_coefficients(const BoundCoefficients& query, float limit);

std::unique_ptr<CpuPass> begin_int8_pass(std::span<const ScanRequest> requests, size_t dims);

}  // namespace pgexact
