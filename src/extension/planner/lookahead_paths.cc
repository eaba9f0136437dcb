// Puts a look-ahead on the outer side of each nested loop whose inner side searches an exact index
// for a column of the outer row.
#include <algorithm>

#include "extension/pg/expression_safety.h"
#include "extension/planner/scan_plan.h"

extern "C" {
#include <optimizer/clauses.h>
#include <optimizer/optimizer.h>
}

namespace pgexact::node {
namespace {

// The query vector of the first scan node under this path, as an expression of `root`; or null.
Expr* query_under(PlannerInfo* root, const Path* path) {
  const auto first_under = [&](const List* paths) {
    Expr* query = nullptr;
    for (const Path* child : items<Path>(paths)) {
      if (query == nullptr) query = query_under(root, child);
    }
    return query;
  };
  switch (nodeTag(path)) {
    case T_CustomPath: {
      if (as<CustomPath>(path)->methods != &scan_path_methods) return nullptr;
      size_t column = 0;
      const DistanceExpression distance = leading_distance(root, as<CustomPath>(path), column);
      return without_relabel(distance.arguments[1 - column]);
    }
    case T_SubqueryScanPath: {
      Expr* query = query_under(path->parent->subroot, as<SubqueryScanPath>(path)->subpath);
      if (query == nullptr || !IsA(query, Param) || as<Param>(query)->paramkind != PARAM_EXEC) {
        return nullptr;
      }
      for (const auto* passed : items<PlannerParamItem>(path->parent->subplan_params)) {
        if (passed->paramId == as<Param>(query)->paramid) return as<Expr>(passed->item);
      }
      return query;
    }
    case T_AppendPath:
      return first_under(as<AppendPath>(path)->subpaths);
    case T_MergeAppendPath:
      return first_under(as<MergeAppendPath>(path)->subpaths);
    case T_NestPath:
      return query_under(root, as<JoinPath>(path)->outerjoinpath);
    case T_LimitPath:
      return query_under(root, as<LimitPath>(path)->subpath);
    case T_ProjectionPath:
      return query_under(root, as<ProjectionPath>(path)->subpath);
    case T_SortPath:
    case T_IncrementalSortPath:
      return query_under(root, as<SortPath>(path)->subpath);
    case T_AggPath:
      return query_under(root, as<AggPath>(path)->subpath);
    case T_MemoizePath:
      return query_under(root, as<MemoizePath>(path)->subpath);
    default:
      return nullptr;
  }
}

bool locks_rows(Node* node, void* /*context*/) {
  if (node == nullptr) return false;
  if (!IsA(node, Query)) return expression_tree_walker(node, compat::callback(locks_rows), nullptr);
  return as<Query>(node)->rowMarks != NIL ||
         query_tree_walker(as<Query>(node), compat::callback(locks_rows), nullptr, 0);
}

// Whether reading rows early, or rows that a LIMIT would have spared, could be noticed.
bool has_effects(const PlannerInfo* root) {
  for (; root != nullptr; root = root->parent_root) {
    Node* query = as<Node>(root->parse);
    if (may_be_volatile(root, query) || locks_rows(query, nullptr)) return true;
  }
  return false;
}

// Whether reading ahead could raise an error on a row that the statement would never have reached.
bool may_fail_needlessly(const PlannerInfo* root, const Path* outer) {
  if (root->parent_root == nullptr && root->tuple_fraction <= 0) return false;  // it reads all rows
  const RelOptInfo* rel = outer->parent;
  const auto may_fail = [](const RestrictInfo* condition) {
    return contain_leaked_vars(as<Node>(condition->clause));
  };
  return !IS_SIMPLE_REL(rel) || (rel->rtekind != RTE_RELATION && rel->rtekind != RTE_FUNCTION) ||
         contain_leaked_vars(as<Node>(outer->pathtarget->exprs)) ||
         std::ranges::any_of(items<RestrictInfo>(rel->baserestrictinfo), may_fail);
}

// Whether the path has a column that stands for the ctid or tableoid of a partitioned table's row
// to be changed. Only an Append and the joins above it may name one.
bool has_row_identity(const Path* path) {
  return std::ranges::any_of(items<Var>(path->pathtarget->exprs), [](const Var* column) {
    return IsA(column, Var) && column->varno == ROWID_VAR;
  });
}

Plan* plan_lookahead(PlannerInfo* /*root*/, RelOptInfo* /*rel*/, CustomPath* path, List* targets,
                     List* /*conditions*/, List* children) {
  CustomScan* scan = makeNode(CustomScan);
  scan->scan.plan.targetlist = targets;
  scan->custom_plans = children;
  scan->custom_scan_tlist = as<List>(copyObjectImpl(as<Plan>(linitial(children))->targetlist));
  scan->custom_exprs = as<List>(copyObjectImpl(path->custom_private));
  scan->methods = &lookahead_plan_methods;
  return &scan->scan.plan;
}

const CustomPathMethods path_methods{"Exact Lookahead", plan_lookahead, nullptr};

void add_lookahead(PlannerInfo* root, JoinPath* loop) {
  Path* outer = loop->outerjoinpath;
  if (outer->param_info != nullptr || loop->innerjoinpath->param_info == nullptr ||
      (IsA(outer, CustomPath) && as<CustomPath>(outer)->methods == &path_methods)) {
    return;
  }
  const auto* query = as<Var>(query_under(root, loop->innerjoinpath));
  if (query == nullptr || !IsA(query, Var)) return;
  for (Var* column : items<Var>(outer->pathtarget->exprs)) {
    if (!IsA(column, Var) || column->varno != query->varno || column->varattno != query->varattno) {
      continue;
    }
    if (has_effects(root) || may_fail_needlessly(root, outer) || has_row_identity(outer)) return;
    CustomPath* lookahead = makeNode(CustomPath);
    lookahead->path = *outer;
    lookahead->path.type = T_CustomPath;
    lookahead->path.pathtype = T_CustomScan;
    lookahead->path.parallel_aware = false;
    lookahead->custom_paths = lappend(NIL, outer);
    lookahead->custom_private = lappend(NIL, column);
    lookahead->methods = &path_methods;
    loop->outerjoinpath = &lookahead->path;
    return;
  }
}

}  // namespace

void add_lookaheads(PlannerInfo* root, const RelOptInfo* join) {
  for (const List* paths : {join->pathlist, join->partial_pathlist}) {
    for (const Path* path : items<Path>(paths)) {
      if (IsA(path, NestPath)) add_lookahead(root, as<JoinPath>(path));
    }
  }
}

}  // namespace pgexact::node
