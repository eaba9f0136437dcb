// Lets a scan node see the sources of the query vectors that a look-ahead node has read but not yet
// returned. They are only a prediction: no result may depend on them.
#pragma once

#include "extension/planner/nodes.h"

namespace pgexact::node {

// If `value` is that of some look-ahead's column in its current row: those of the rows that will
// follow it. They last until that node runs again.
std::span<const NullableDatum> upcoming_after(Datum value, Oid type);

}  // namespace pgexact::node
