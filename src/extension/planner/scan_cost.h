// Estimates the cost of a scan node's path, and fills in the estimates of its ScanPlan. Call
// find_rivals() before adding any such path. Either function may raise a PostgreSQL error.
#pragma once

#include "extension/planner/scan_plan.h"

namespace pgexact::node {

// What the table's other plans cost, before any scan node is among them.
struct Rivals {
  Cost cheapest;
  Path* bitmap;  // through its other indexes, for the table's filters; or null
};

// The model of a search of this index, as far as the table's size tells it.
cost::SearchModel table_model(const IndexOptInfo& index, size_t dims);

Rivals find_rivals(PlannerInfo* root, RelOptInfo* rel);

struct ScanOutline {
  PlannerInfo* root;
  const IndexOptInfo* index;
  const Rivals& rivals;
  bool has_threshold;
  double outer_rows;  // of the nested loop that gives the query vector; 1 if there is none
  const ScanExpressions& expressions;
};

// False if the path is not worth offering.
bool estimate(const ScanOutline& outline, Path& path, ScanPlan& plan);

// Revises the estimates of a copy of such a path, which these keys of the join now restrict.
void estimate_keyed(PlannerInfo* root, const RelOptInfo& join, const Path& keys, Path& path,
                    ScanPlan& plan);

}  // namespace pgexact::node
