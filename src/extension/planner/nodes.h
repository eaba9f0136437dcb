// The plan nodes: a scan over an exact index, and a look-ahead that lets it batch a join's queries.
// docs/scan-node.md describes them. PostgreSQL calls these functions, so none of them throws.
#pragma once

#include "extension/pg/boundary.h"

extern "C" {
#include <catalog/pg_type.h>
#include <executor/executor.h>
#include <nodes/extensible.h>
#include <nodes/makefuncs.h>
}

namespace pgexact::node {

// Sets the planner's hooks.
void install();

// scan_paths.cc
void add_scan_paths(PlannerInfo* root, RelOptInfo* rel, const RangeTblEntry* table);

// join_keys.cc
void add_keyed_joins(PlannerInfo* root, RelOptInfo* join, RelOptInfo* outer, RelOptInfo* inner,
                     JoinType type, const JoinPathExtraData* extra);

// scan_plan.cc
extern const CustomPathMethods scan_path_methods;

// executor/scan_node.cc
extern const CustomScanMethods scan_plan_methods;

// lookahead_paths.cc
void add_lookaheads(PlannerInfo* root, const RelOptInfo* join);

// executor/lookahead.cc
extern const CustomScanMethods lookahead_plan_methods;

// A table's ctid column.
inline Expr* tid_of(Index table) {
  return as<Expr>(
      makeVar(static_cast<int>(table), SelfItemPointerAttributeNumber, TIDOID, -1, InvalidOid, 0));
}

}  // namespace pgexact::node
