// Lets a scan node see the query vectors that a look-ahead node has read but not yet returned. They
// are only a prediction: no result may depend on them.
#pragma once

#include "extension/planner/nodes.h"

namespace pgexact::node {

// If `query` points at the vector of some look-ahead's current row: the vectors of the rows that
// will follow it. They last until that node runs again.
std::span<const NullableDatum> upcoming_queries(Datum query);

}  // namespace pgexact::node
