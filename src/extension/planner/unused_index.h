// Has EXPLAIN say why an exact index cannot serve an order by a distance on its column. Any
// function here may raise a PostgreSQL error.
#pragma once

#include "extension/planner/nodes.h"

namespace pgexact::node {

void install_explain_hook();

// Call for a table whose exact indexes gave no path in that order. It does nothing outside EXPLAIN.
void note_unused_indexes(PlannerInfo* root, RelOptInfo* rel);

}  // namespace pgexact::node
