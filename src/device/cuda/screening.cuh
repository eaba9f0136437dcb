// What the screening kernels share. Their tiles reach past the ranges; such pairs get coefficients
// of zero, and are dropped if they pass.
#pragma once

#include "device/cuda/join_kernels.h"

namespace pgexact::cuda {

__device__ __forceinline__ bool is_in(Range range, size_t index) {
  return index - range.first < range.count;
}

__device__ __forceinline__ RowCoefficients row_coefficients_at(const PairsView& pairs, size_t row) {
  return is_in(pairs.rows, row) ? pairs.row_block.coefficients[row] : RowCoefficients{};
}

__device__ __forceinline__ QueryCoefficients query_coefficients_at(const PairsView& pairs,
                                                                   const QueryCoefficients* given,
                                                                   size_t query) {
  return is_in(pairs.queries, query) ? given[query - pairs.queries.first]
                                     : QueryCoefficients{0, 0, 0, 0, INFINITY};
}

__device__ __forceinline__ void list_pair(const PairsView& pairs, size_t query, size_t row,
                                          const List<Pair>& out) {
  if (!is_in(pairs.queries, query) || !is_in(pairs.rows, row)) return;
  const unsigned long long place = atomicAdd(out.count, 1ULL);
  if (place < out.capacity)
    out.items[place] = {static_cast<uint32_t>(query), static_cast<uint32_t>(row)};
}

}  // namespace pgexact::cuda
