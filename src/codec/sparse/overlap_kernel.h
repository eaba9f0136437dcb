// Kernels for the overlap of sparse vectors, which formulas.h defines.
#pragma once

#include "codec/codec.h"
#include "codec/sparse/formulas.h"

namespace pgexact::simd {

// Each slot's overlap with the query. `upcoming` is prefetched meanwhile.
void overlaps(const SparseQuery& query, const EncodedRows& rows, const void* upcoming, float* out);

// A join takes this many queries together.
inline constexpr size_t sparse_group = 192;

// One of a row's non-zeros, and all of a group's values in that dimension.
struct ColumnTerm {
  const float* column;
  float value;
};

// Adds the terms' products, or under L1 their overlaps, to each query's sum.
void add_columns(Metric metric, std::span<const ColumnTerm> terms, float* sums);

}  // namespace pgexact::simd
