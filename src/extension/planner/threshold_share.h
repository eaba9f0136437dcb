// Tells the planner how many rows a threshold keeps, where a LIMIT makes that matter.
//
// PostgreSQL takes any threshold to keep a third of the rows. It then expects a scan of the table,
// or of a b-tree in the query's order, to fill the LIMIT at once, though it may read every vector.
#pragma once

#include "extension/planner/scan_plan.h"

namespace pgexact::node {

// Revises the estimates of the table and its paths for one of its RestrictInfos, which is a
// threshold that the index serves. It may raise a PostgreSQL error.
void estimate_threshold(PlannerInfo* root, const IndexOptInfo* index, RestrictInfo* threshold);

}  // namespace pgexact::node
