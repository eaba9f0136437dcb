// Late interaction between small matrices, with none of a job's set-up. For one thread.
#pragma once

#include <optional>
#include <vector>

#include "simd/product.h"
#include "vector/rows.h"

namespace pgexact {

// It keeps the last queries ready, in at most 2 MB, since one document tends to follow another.
class SmallMaxsim {
 public:
  // Each query row's largest dot product with a document row, summed in order: the bits that a join
  // gives. Empty unless both are float32 of equal dimensions, of moderate size and magnitude.
  std::optional<double> score(const Rows& queries, const Rows& document);

 private:
  void prepare(const Rows& queries);

  std::vector<std::byte> queries_;
  std::optional<simd::RightFactor> transposed_;
  double largest_ = 0;  // of their elements
};

}  // namespace pgexact
