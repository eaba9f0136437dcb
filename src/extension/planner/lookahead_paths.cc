// Puts a look-ahead where rows are each the cause of a search, for a query vector that comes from
// one of their columns: on the outer side of a nested loop, and under a select list with a
// subquery.
#include <algorithm>

#include "extension/pg/expression_safety.h"
#include "extension/planner/scan_plan.h"

extern "C" {
#include <optimizer/clauses.h>
#include <optimizer/optimizer.h>
#include <optimizer/restrictinfo.h>
}

namespace pgexact::node {
namespace {

// Finds the first column or executor's parameter that is as large as a vector may be.
bool find_source(Node* node, void* found) {
  if (node == nullptr) return false;
  const bool varies =
      IsA(node, Var) || (IsA(node, Param) && as<Param>(node)->paramkind == PARAM_EXEC);
  if (!varies) return expression_tree_walker(node, compat::callback(find_source), found);
  if (get_typlen(exprType(node)) != -1) return false;
  *static_cast<Node**>(found) = node;
  return true;
}

// What the query vector of the first scan node under this path is computed from, as an expression
// of `root`; or null.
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
      if (as<CustomPath>(path)->methods != &scan_path_methods)
        return first_under(as<CustomPath>(path)->custom_paths);
      size_t column = 0;
      const DistanceCall distance = leading_call(root, as<CustomPath>(path), column);
      Expr* source = nullptr;
      find_source(as<Node>(distance.arguments[1 - column]), &source);
      return source;
    }
    case T_SubqueryScanPath: {
      Expr* query = query_under(path->parent->subroot, as<SubqueryScanPath>(path)->subpath);
      if (query == nullptr || !IsA(query, Param)) return nullptr;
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

// Whether reading these rows can raise no error, so that it does no harm to read too many.
bool are_harmless(const PlannerInfo* root, const Path* rows) {
  const RelOptInfo* rel = rows->parent;
  if (!IS_SIMPLE_REL(rel)) return false;
  const RangeTblEntry* table = root->simple_rte_array[rel->relid];
  const bool is_plain =
      table->rtekind == RTE_FUNCTION ||
      (table->rtekind == RTE_RELATION && !table->inh && rel->fdwroutine == nullptr);
  auto* evaluated = as<Node>(
      list_concat(extract_actual_clauses(rel->baserestrictinfo, false), rows->pathtarget->exprs));
  return is_plain && cannot_fail(evaluated) && !uses_init_plan(root, evaluated);
}

// Whether WHERE CURRENT OF would look for the scans of several tables under this path. A look-ahead
// can stand in for one only.
bool has_current_rows_of_many(const Path* path) {
  switch (nodeTag(path)) {
    case T_LimitPath:
      return has_current_rows_of_many(as<LimitPath>(path)->subpath);
    case T_ProjectionPath:
      return has_current_rows_of_many(as<ProjectionPath>(path)->subpath);
    case T_SubqueryScanPath:
      return has_current_rows_of_many(as<SubqueryScanPath>(path)->subpath);
    default:
      return IsA(path, AppendPath);
  }
}

// Whether the path has a column that stands for the ctid or tableoid of a partitioned table's row
// to be changed. Only an Append and the joins above it may name one.
bool has_row_identity(const Path* path) {
  return std::ranges::any_of(items<Var>(path->pathtarget->exprs), [](const Var* column) {
    return IsA(column, Var) && column->varno == ROWID_VAR;
  });
}

// A path's private list has the query's column, and whether the node may read ahead only in a
// statement that is run to its end. The plan keeps the second.
Plan* plan_lookahead(PlannerInfo* /*root*/, RelOptInfo* /*rel*/, CustomPath* path, List* targets,
                     List* /*conditions*/, List* children) {
  CustomScan* scan = makeNode(CustomScan);
  scan->scan.plan.targetlist = targets;
  scan->custom_plans = children;
  scan->custom_scan_tlist = as<List>(copyObjectImpl(as<Plan>(linitial(children))->targetlist));
  scan->custom_exprs = lappend(NIL, copyObjectImpl(linitial(path->custom_private)));
  scan->custom_private = lappend(NIL, lsecond(path->custom_private));
  if (ExecSupportsBackwardScan(as<Plan>(linitial(children))))
    scan->flags = CUSTOMPATH_SUPPORT_BACKWARD_SCAN;
  scan->methods = &lookahead_plan_methods;
  return &scan->scan.plan;
}

const CustomPathMethods path_methods{"Exact Lookahead", plan_lookahead, nullptr};

// Returns the rows, with a look-ahead if one is safe and the query comes from their columns.
// `reads_all` says that a sort above will take every row.
Path* with_lookahead(PlannerInfo* root, Path* rows, Expr* source, bool reads_all) {
  const auto* query = as<Var>(source);
  if (query == nullptr || !IsA(query, Var) || rows->param_info != nullptr ||
      (IsA(rows, CustomPath) && as<CustomPath>(rows)->methods == &path_methods)) {
    return rows;
  }
  for (Var* column : items<Var>(rows->pathtarget->exprs)) {
    if (!IsA(column, Var) || column->varno != query->varno || column->varattno != query->varattno) {
      continue;
    }
    // An error in a row that the statement would not have reached must not be raised.
    const bool needs_whole_run = !reads_all && !are_harmless(root, rows);
    const bool may_stop_early = root->parent_root != nullptr || root->tuple_fraction > 0;
    if (has_effects(root) || (needs_whole_run && may_stop_early) || has_row_identity(rows)) break;
    CustomPath* lookahead = makeNode(CustomPath);
    lookahead->path = *rows;
    lookahead->path.type = T_CustomPath;
    lookahead->path.pathtype = T_CustomScan;
    lookahead->path.parallel_aware = false;
    lookahead->custom_paths = lappend(NIL, rows);
    lookahead->custom_private = lappend(lappend(NIL, column), makeBoolean(needs_whole_run));
    lookahead->methods = &path_methods;
    return &lookahead->path;
  }
  return rows;
}

struct SubquerySearch {
  PlannerInfo* root;
  Expr* source;
};

bool find_search(Node* node, void* context) {
  auto& search = *static_cast<SubquerySearch*>(context);
  if (node == nullptr) return false;
  if (!IsA(node, SubPlan))
    return expression_tree_walker(node, compat::callback(find_search), context);
  const auto* subplan = as<SubPlan>(node);
  auto* inner = as<PlannerInfo>(list_nth(search.root->glob->subroots, subplan->plan_id - 1));
  const Expr* query =
      query_under(inner, fetch_upper_rel(inner, UPPERREL_FINAL, nullptr)->cheapest_total_path);
  for (int i = 0; query != nullptr && IsA(query, Param) && i < list_length(subplan->args); ++i) {
    if (list_nth_int(subplan->parParam, i) == as<Param>(query)->paramid)
      search.source = as<Expr>(list_nth(subplan->args, i));
  }
  return search.source != nullptr;
}

void add_lookahead_under_select_list(PlannerInfo* root, Path* path, bool is_sorted) {
  if (IsA(path, LimitPath))
    add_lookahead_under_select_list(root, as<LimitPath>(path)->subpath, false);
  if (IsA(path, SortPath)) add_lookahead_under_select_list(root, as<SortPath>(path)->subpath, true);
  if (IsA(path, ModifyTablePath))
    add_lookahead_under_select_list(root, as<ModifyTablePath>(path)->subpath, false);
  SubquerySearch search{root, nullptr};
  if (!IsA(path, ProjectionPath) || !find_search(as<Node>(path->pathtarget->exprs), &search))
    return;
  auto* projection = as<ProjectionPath>(path);
  const bool may_be_current = !is_sorted && root->parse->commandType == CMD_SELECT;
  if (may_be_current && has_current_rows_of_many(projection->subpath)) return;
  projection->subpath = with_lookahead(root, projection->subpath, search.source, is_sorted);
}

}  // namespace

void add_lookaheads(PlannerInfo* root, const RelOptInfo* join) {
  for (const List* paths : {join->pathlist, join->partial_pathlist}) {
    for (const Path* path : items<Path>(paths)) {
      auto* loop = as<JoinPath>(path);
      if (!IsA(path, NestPath) || loop->innerjoinpath->param_info == nullptr) continue;
      // Only a join that will be sorted has a limit directly under it.
      loop->outerjoinpath =
          with_lookahead(root, loop->outerjoinpath, query_under(root, loop->innerjoinpath),
                         IsA(loop->innerjoinpath, LimitPath));
    }
  }
}

void add_lookaheads_for_subqueries(PlannerInfo* root, const RelOptInfo* result) {
  if (!root->parse->hasSubLinks) return;
  for (Path* path : items<Path>(result->pathlist))
    add_lookahead_under_select_list(root, path, false);
}

}  // namespace pgexact::node
