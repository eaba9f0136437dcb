// Some of a join's sparse queries, arranged by dimension, so that a row meets only the non-zeros
// that share a dimension with it. It copies what it needs, in at most 80 bytes a non-zero.
#pragma once

#include <array>

#include "codec/sparse/overlap_kernel.h"

namespace pgexact {

class QueryGroup {
 public:
  using Sums = std::array<float, simd::sparse_group>;

  // There are at most simd::sparse_group queries.
  explicit QueryGroup(const Rows& queries);

  // Each query's dot product with the row in float32, or under L1 their overlap.
  void multiply(Metric metric, const SparseVector& row, Sums& out,
                std::vector<simd::ColumnTerm>& scratch) const;

 private:
  // A dimension that many of the queries have gets a column, and any other a run of entries.
  struct Dimension {
    uint32_t place;
    uint32_t count;  // 0 in an empty bucket
    uint32_t first;
  };
  struct Entry {
    uint32_t query;
    float value;
  };

  size_t bucket_of(uint32_t place) const;

  std::vector<Dimension> buckets_;
  int shift_;
  std::vector<Entry> entries_;
  std::vector<Sums> columns_;
};

}  // namespace pgexact
