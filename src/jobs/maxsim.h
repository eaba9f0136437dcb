// Late interaction between two small matrices, with none of a job's set-up.
#pragma once

#include <optional>

#include "vector/rows.h"

namespace pgexact {

// Each query row's largest dot product with a document row, summed in order: the bits that a join
// gives. Empty unless both are float32 of equal dimensions, of moderate size and magnitude.
std::optional<double> small_maxsim(const Rows& queries, const Rows& document);

}  // namespace pgexact
