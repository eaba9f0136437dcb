// The order in which a query's rows would be of most use, where PostgreSQL does not see it: under
// min() or DISTINCT ON, and in a subquery that the query above sorts. Any function here may raise a
// PostgreSQL error.
#pragma once

#include "extension/planner/nodes.h"

namespace pgexact::node {

// Makes that order the one that the planner looks for, and tells it how few rows are wanted. It
// changes only which paths are made and kept. Call it before adding a table's paths.
void adopt_wanted_order(PlannerInfo* root);

// The rows that a LIMIT or the like needs; 0 if that is not known.
double wanted_rows(const PlannerInfo* root);

// How many rows in the query's order can reach its result, as a bigint; null if any number can.
Node* rows_within_limit(const PlannerInfo* root);

// Whether the first of these path keys is on an expression that holds a distance.
bool starts_with_distance(const List* pathkeys);

// The path keys of a query with DISTINCT ON, after those of its groups; NIL if one is volatile.
List* order_within_groups(PlannerInfo* root);

// For a query that groups by a table's primary key, and sorts by a distance of that table's row:
// the path key of that distance, and then those of the groups. Otherwise NIL.
List* order_of_groups_by_key(PlannerInfo* root);

// Whether the path has no parameters, and is sorted by the first of these keys.
bool has_first_key(const Path* path, List* pathkeys);
// Such a path, under an incremental sort if it lacks the others.
Path* sorted_by(PlannerInfo* root, Path* path, List* pathkeys);

// Those of the query's first path keys that a path of its subquery `rel` is sure to be sorted by.
List* shared_order(PlannerInfo* root, const RelOptInfo* rel, const Path* inside);

}  // namespace pgexact::node
