// Kernels for the overlap of sparse vectors, which formulas.h defines.
#pragma once

#include "codec/codec.h"
#include "codec/sparse/key_table.h"

namespace pgexact::simd {

// A slot that starts a row or is free, and the later slots that follow it.
struct SlotRun {
  uint32_t first;
  float overlap;  // with the query
};

// Writes the slots' runs, one more at most than the slots, and returns their number. The first run
// has only later slots, and may be empty. `upcoming` is prefetched meanwhile.
size_t overlaps(const KeyTable& query, const EncodedRows& rows, const void* upcoming, SlotRun* out);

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
