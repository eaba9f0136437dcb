// The plans that a scan node may run beside its own index, and the indexes that it may use
// directly. Any function here may raise a PostgreSQL error.
#pragma once

#include "extension/planner/scan_plan.h"

namespace pgexact::node {

// A bitmap heap scan for the table's conditions, through its other indexes; or null.
Path* find_bitmap(PlannerInfo* root, RelOptInfo* rel);

// The parallel plan without the index, for a path that has no parameters; or null. It returns each
// row's TID, then the distance or the sort keys. Notes its workers in the ScanPlan.
Path* parallel_path(PlannerInfo* root, const Path& path, const DistanceCall& call, List* keys,
                    ScanPlan& plan);

// Fills in ScanPlan::btrees.
void list_btrees(const RelOptInfo* rel, ScanPlan& plan);

}  // namespace pgexact::node
