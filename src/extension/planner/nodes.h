// The plan nodes: a scan over an exact index, a look-ahead that lets it batch a join's queries, a
// node that keeps the first row of each group, and one that adds the count of all rows.
// docs/internals/scan-node.md describes them.
// PostgreSQL calls these functions, so none of them throws.
#pragma once

#include "extension/expressions/early_evaluation.h"

namespace pgexact::node {

// Sets the planner's hooks.
void install();

// scan_paths.cc
void add_scan_paths(PlannerInfo* root, RelOptInfo* rel);
// A path in the query's order, whose query vector comes from the rows of `outer`; or null.
Path* search_for_each_row(PlannerInfo* root, RelOptInfo* rel, const RelOptInfo* outer,
                          bool feeds_join);

// approximate_paths.cc
void drop_approximate_paths(PlannerInfo* root, RelOptInfo* rel);

// ordered_joins.cc
void add_ordered_joins(PlannerInfo* root, RelOptInfo* join, RelOptInfo* outer, RelOptInfo* inner,
                       JoinType type, JoinPathExtraData* extra);

// upper_paths.cc
void add_upper_paths(PlannerInfo* root, UpperRelationKind stage, RelOptInfo* input,
                     RelOptInfo* output);
void add_subquery_paths(PlannerInfo* root, RelOptInfo* rel);

// totals.cc
void add_total_paths(PlannerInfo* root, RelOptInfo* ordered);

// shards.cc
void add_shard_paths(PlannerInfo* root, RelOptInfo* table, RelOptInfo* ordered);

// join_keys.cc
void add_keyed_joins(PlannerInfo* root, RelOptInfo* join, RelOptInfo* outer, RelOptInfo* inner,
                     JoinType type, const JoinPathExtraData* extra);

// scan_plan.cc
extern const CustomPathMethods scan_path_methods;

// lookahead_paths.cc
void add_lookaheads(PlannerInfo* root, const RelOptInfo* join);
void add_lookaheads_for_subqueries(PlannerInfo* root, const RelOptInfo* result);

// The executor's.
extern const CustomScanMethods scan_plan_methods;
extern const CustomScanMethods first_of_group_methods;
extern const CustomScanMethods lookahead_plan_methods;
extern const CustomScanMethods total_methods;
// Call before each run of a plan, with whether it will run to its end.
void note_run_for_lookaheads(const EState* executor, bool is_whole);
// Whether the running statement puts its rows into a new table or a materialized view.
bool stores_rows(const EState& executor);

inline constexpr size_t packed_offset = MAXALIGN(VARHDRSZ);

// A struct with no pointer travels as the bytes of a constant, first in a private list.
template <class T>
Const* pack(const T& value) {
  auto* bytes = static_cast<char*>(palloc0(packed_offset + sizeof value));
  SET_VARSIZE(bytes, packed_offset + sizeof value);
  memcpy(bytes + packed_offset, &value, sizeof value);
  return makeConst(BYTEAOID, -1, InvalidOid, -1, PointerGetDatum(bytes), false, false);
}

template <class T>
const T& unpack(const List* custom_private) {
  return *as<T>(DatumGetPointer(as<Const>(linitial(custom_private))->constvalue) + packed_offset);
}

inline MemoryContext make_context(MemoryContext parent) {
  return AllocSetContextCreate(parent, "pgexact node", ALLOCSET_START_SMALL_SIZES);
}

inline List* as_targets(const List* expressions) {
  List* targets = NIL;
  for (Expr* expression : items<Expr>(expressions)) {
    const auto number = static_cast<AttrNumber>(list_length(targets) + 1);
    targets = lappend(targets, makeTargetEntry(expression, number, nullptr, false));
  }
  return targets;
}

// A path that passes on the rows of its one child, with that child's estimates.
inline CustomPath* path_above(Path* child, const CustomPathMethods& methods, List* own) {
  CustomPath* made = makeNode(CustomPath);
  made->path = *child;
  made->path.type = T_CustomPath;
  made->path.pathtype = T_CustomScan;
  made->path.parallel_aware = false;
  made->custom_paths = lappend(NIL, child);
  made->custom_private = own;
  made->methods = &methods;
  return made;
}

// Its plan, whose scan tuple is the child's row.
inline CustomScan* plan_above(List* children, const CustomScanMethods& methods, List* targets) {
  CustomScan* scan = makeNode(CustomScan);
  scan->scan.plan.targetlist = targets;
  scan->custom_plans = children;
  scan->custom_scan_tlist = as<List>(copyObjectImpl(as<Plan>(linitial(children))->targetlist));
  scan->methods = &methods;
  return scan;
}

}  // namespace pgexact::node
