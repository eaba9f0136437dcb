// Puts a look-ahead where rows are each the cause of a search, for a query vector that comes from
// one of their columns: on the outer side of a nested loop, and under a select list with a
// subquery.
#include "extension/planner/scan_plan.h"

namespace pgexact::node {
namespace {

// The first column or executor's parameter in it that is as large as a vector may be; or null.
Expr* source_of(Expr* query) {
  Expr* found = nullptr;
  any_node(query, [&](Node* node) {
    const bool varies =
        IsA(node, Var) || (IsA(node, Param) && as<Param>(node)->paramkind == PARAM_EXEC);
    if (varies && get_typlen(type_of(node)) == -1) found = as<Expr>(node);
    return found != nullptr;
  });
  return found;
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
      const size_t column = plan_of(as<CustomPath>(path)).column_argument;
      return source_of(leading_call(root, as<CustomPath>(path)).arguments.at(1 - column));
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
  CustomScan* scan = plan_above(children, lookahead_plan_methods, targets);
  scan->custom_exprs = lappend(NIL, copyObjectImpl(linitial(path->custom_private)));
  scan->custom_private = lappend(NIL, lsecond(path->custom_private));
  if (ExecSupportsBackwardScan(as<Plan>(linitial(children))))
    scan->flags = CUSTOMPATH_SUPPORT_BACKWARD_SCAN;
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
    const bool needs_whole_run = !reads_all && !may_read_ahead(root, rows);
    const bool may_stop_early = root->parent_root != nullptr || root->tuple_fraction > 0;
    if (has_effects(root) || (needs_whole_run && may_stop_early) || has_row_identity(rows)) break;
    List* own = lappend(lappend(NIL, column), makeBoolean(needs_whole_run));
    return &path_above(rows, path_methods, own)->path;
  }
  return rows;
}

// What the query vector of a search in this subquery is computed from, outside it; or null.
Expr* source_of_subquery(PlannerInfo* root, const SubPlan& subplan) {
  auto* inner = as<PlannerInfo>(list_nth(root->glob->subroots, subplan.plan_id - 1));
  const Expr* query =
      query_under(inner, fetch_upper_rel(inner, UPPERREL_FINAL, nullptr)->cheapest_total_path);
  for (int i = 0; query != nullptr && IsA(query, Param) && i < list_length(subplan.args); ++i) {
    if (list_nth_int(subplan.parParam, i) == as<Param>(query)->paramid)
      return as<Expr>(list_nth(subplan.args, i));
  }
  return nullptr;
}

void add_lookahead_under_select_list(PlannerInfo* root, Path* path, bool is_sorted) {
  if (IsA(path, LimitPath))
    add_lookahead_under_select_list(root, as<LimitPath>(path)->subpath, false);
  if (IsA(path, SortPath)) add_lookahead_under_select_list(root, as<SortPath>(path)->subpath, true);
  if (IsA(path, ModifyTablePath))
    add_lookahead_under_select_list(root, as<ModifyTablePath>(path)->subpath, false);
  Expr* source = nullptr;
  const auto searches = [&](Node* node) {
    return IsA(node, SubPlan) && (source = source_of_subquery(root, *as<SubPlan>(node))) != nullptr;
  };
  if (!IsA(path, ProjectionPath) || !any_node(path->pathtarget->exprs, searches)) return;
  auto* projection = as<ProjectionPath>(path);
  const bool may_be_current = !is_sorted && root->parse->commandType == CMD_SELECT;
  if (may_be_current && has_current_rows_of_many(projection->subpath)) return;
  projection->subpath = with_lookahead(root, projection->subpath, source, is_sorted);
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
