// The reason that an exact index would not be used, for EXPLAIN. Any function here may raise a
// PostgreSQL error.
#pragma once

#include "extension/planner/scan_plan.h"

namespace pgexact::node {

// The reason for an index that could serve the query.
inline constexpr const char* costs_more = "the planner expects another plan to be quicker";

// It holds if the plan has no scan node for the table. Null unless the query sorts or filters by a
// distance on the index's column.
const char* reason_unused(PlannerInfo* root, IndexOptInfo* index);

// Whether the query sorts or filters by a distance on this column of a relation.
bool has_distance_of(PlannerInfo* root, const RelOptInfo* rel, AttrNumber column);

}  // namespace pgexact::node
