// Has EXPLAIN say why an exact index is not used, when the query sorts or filters by a distance on
// its column. Any function here may raise a PostgreSQL error, and does nothing outside EXPLAIN.
#pragma once

#include "extension/pg/query_headers.h"

namespace pgexact::node {

void install_explain_hook();

// Call for each table or subquery, once it has its paths. The notes stand unless a scan node is
// planned for that table.
void note_unused_indexes(PlannerInfo* root, RelOptInfo* rel);
void note_used_index(const PlannerInfo* root, const IndexOptInfo* index);

}  // namespace pgexact::node
