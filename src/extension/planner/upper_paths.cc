// Offers paths that keep a search's order on the way up to a LIMIT: through min() and max(),
// through groups by a key, through DISTINCT ON, through a window, and out of a subquery.
#include <cmath>

#include "extension/planner/grouping.h"
#include "extension/planner/wanted_order.h"

namespace pgexact::node {
namespace {

// A path's private list has the Grouping, the group columns, and then the aggregate or null. The
// aggregate's argument is the child's last column, which the node passes on as its value.
Plan* plan_first_of_group(PlannerInfo* root, RelOptInfo* /*rel*/, CustomPath* path, List* targets,
                          List* /*conditions*/, List* children) {
  CustomScan* scan = plan_above(children, first_of_group_methods, targets);
  scan->custom_exprs = as<List>(copyObjectImpl(lsecond(path->custom_private)));
  int aggregate_column = 0;
  if (const auto* aggregate = as<Aggref>(lthird(path->custom_private))) {
    aggregate_column = list_length(scan->custom_scan_tlist);
    as<TargetEntry>(llast(scan->custom_scan_tlist))->expr = as<Expr>(copyObjectImpl(aggregate));
    scan->scan.plan.qual = as<List>(root->parse->havingQual);
  }
  scan->custom_private =
      lappend(lappend(NIL, linitial(path->custom_private)), makeInteger(aggregate_column));
  return &scan->scan.plan;
}

const CustomPathMethods first_of_group_path{"Exact First of Group", plan_first_of_group, nullptr};

Path* first_of_group(PlannerInfo* root, RelOptInfo* rel, PathTarget* target, Path* rows,
                     const BestRows& best) {
  List* own = lappend(lappend(lappend(NIL, pack(best.grouping)), best.columns), best.aggregate);
  Path& path = path_above(rows, first_of_group_path, own)->path;
  path.parent = rel;
  path.pathtarget = target;
  path.parallel_safe = false;
  path.rows = estimate_num_groups(root, best.columns, rows->rows, nullptr, nullptr);
  // Every group has soon had a row, but only the child's end shows that there is no other.
  const double read = wanted_rows(root) < path.rows
                          ? std::min(1.0, path.rows * (1 + std::log(path.rows)) / rows->rows)
                          : 1;
  path.total_cost = path.startup_cost +
                    read * (path.total_cost - path.startup_cost + cpu_operator_cost * rows->rows);
  return &path;
}

// Whether it starts to return rows before it has read them all.
bool streams(const Path* path) {
  return path->param_info == nullptr && path->startup_cost < path->total_cost / 2;
}

void add_first_by_aggregate(PlannerInfo* root, const RelOptInfo* input, RelOptInfo* output) {
  const std::optional<BestRows> best = best_rows_of(root);
  if (!best || IS_OTHER_REL(input) || !is_repeatable(best->score)) return;
  const PathKey* wanted = as<PathKey>(linitial(root->query_pathkeys));
  const Oid order = compat::order_operator(*wanted, type_of(best->score));
  if (order == InvalidOid || order >= FirstGenbkiObjectId ||
      compat::is_descending(*wanted) != best->descending ||
      compat::make_pathkey(root, best->score, order, wanted->pk_nulls_first) != wanted) {
    return;
  }
  for (Path* rows : items<Path>(input->pathlist)) {
    if (!has_first_key(rows, root->query_pathkeys)) continue;
    PathTarget* target = copy_pathtarget(rows->pathtarget);
    add_column_to_pathtarget(target, best->score, 0);
    rows =
        &create_projection_path(root, rows->parent, rows, set_pathtarget_cost_width(root, target))
             ->path;
    Path* groups = first_of_group(root, output, output->reltarget, rows, *best);
    groups->pathkeys = lappend(
        NIL, compat::make_pathkey(root, as<Expr>(best->aggregate), order, wanted->pk_nulls_first));
    add_path(output, groups);
  }
}

// Each group has one distance, so its rows are together in the order of that and the groups' keys.
void add_groups_by_key(PlannerInfo* root, const RelOptInfo* input, RelOptInfo* output) {
  List* order = IS_OTHER_REL(input) ? NIL : order_of_groups_by_key(root);
  if (order == NIL) return;
  AggClauseCosts costs{};
  get_agg_clause_costs(root, AGGSPLIT_SIMPLE, &costs);
  for (Path* rows : items<Path>(input->pathlist)) {
    if (!has_first_key(rows, order)) continue;
    AggPath* groups = create_agg_path(root, output, sorted_by(root, rows, order), output->reltarget,
                                      AGG_SORTED, AGGSPLIT_SIMPLE, compat::group_clause(root), NIL,
                                      &costs, as<Path>(linitial(output->pathlist))->rows);
    int sorted = 0;
    pathkeys_count_contained_in(root->sort_pathkeys, order, &sorted);
    groups->path.pathkeys = list_copy_head(order, sorted);
    add_path(output, &groups->path);
  }
}

// Of the query's path keys, those that the rank of a window with no partitions is sorted by.
List* order_by_rank(const PlannerInfo* root) {
  if (root->sort_pathkeys == NIL) return NIL;
  const PathKey* first = as<PathKey>(linitial(root->sort_pathkeys));
  for (const auto* member : items<EquivalenceMember>(first->pk_eclass->ec_members)) {
    const auto* function = as<WindowFunc>(member->em_expr);
    if (!IsA(function, WindowFunc) || compat::is_descending(*first) ||
        first->pk_opfamily >= FirstGenbkiObjectId)
      continue;
    if (function->winfnoid == F_ROW_NUMBER) return root->sort_pathkeys;
    if (function->winfnoid == F_RANK_ || function->winfnoid == F_DENSE_RANK_)
      return list_copy_head(root->sort_pathkeys, 1);
  }
  return NIL;
}

// PostgreSQL knows neither that a rank rises, nor that a window stops at its last rank.
void add_short_windows(PlannerInfo* root, RelOptInfo* output) {
  const List* functions = functions_of_only_window(root);
  if (functions == NIL ||
      window_of(root, as<WindowFunc>(linitial(functions)))->partitionClause != NIL)
    return;
  for (const auto* path : items<WindowAggPath>(output->pathlist)) {
    if (!IsA(path, WindowAggPath) || !streams(path->subpath)) continue;
    WindowAggPath* copy = makeNode(WindowAggPath);
    *copy = *path;
    if (List* pathkeys = order_by_rank(root)) copy->path.pathkeys = pathkeys;
    if (last_rank_of(root) != nullptr) {
      Path& own = copy->path;
      const double rows = std::min(own.rows, wanted_rows(root));
      own.total_cost = own.startup_cost + (own.total_cost - own.startup_cost) * rows / own.rows;
      own.rows = clamp_row_est(rows);
    }
    return add_path(output, &copy->path);
  }
}

// The paths of a subquery with DISTINCT ON that are in the order of each group's first row. They
// lack the subquery's own order, which the query above cannot count on.
List* firsts_by_distinct_on(PlannerInfo* inner) {
  const std::optional<BestRows> best = best_rows_of(inner);
  if (!best || best->form != BestRows::Form::distinct_on || inner->parse->limitCount != nullptr ||
      inner->parse->limitOffset != nullptr || !is_repeatable(inner->processed_tlist)) {
    return NIL;
  }
  List* order = order_within_groups(inner);
  List* paths = NIL;
  for (Path* rows : items<Path>(compat::joined_rel(inner)->pathlist)) {
    if (order == NIL || !has_first_key(rows, order)) continue;
    rows = sorted_by(inner, rows, order);
    paths = lappend(paths, first_of_group(inner, fetch_upper_rel(inner, UPPERREL_FINAL, nullptr),
                                          inner->upper_targets[UPPERREL_FINAL], rows, *best));
  }
  return paths;
}

}  // namespace

void add_upper_paths(PlannerInfo* root, UpperRelationKind stage, RelOptInfo* input,
                     RelOptInfo* output) {
  if (stage == UPPERREL_FINAL) add_lookaheads_for_subqueries(root, output);
  if (!starts_with_distance(root->query_pathkeys)) return;
  if (stage == UPPERREL_GROUP_AGG) add_first_by_aggregate(root, input, output);
  if (stage == UPPERREL_GROUP_AGG) add_groups_by_key(root, input, output);
  if (stage == UPPERREL_ORDERED) add_shard_paths(root, input, output);
  if (stage == UPPERREL_ORDERED) add_total_paths(root, output);
  if (stage == UPPERREL_WINDOW) add_short_windows(root, output);
}

void add_subquery_paths(PlannerInfo* root, RelOptInfo* rel) {
  PlannerInfo* inner = rel->subroot;
  if (inner == nullptr || IS_DUMMY_REL(rel) || root->query_pathkeys == NIL ||
      !starts_with_distance(inner->query_pathkeys))
    return;
  List* paths = list_concat(firsts_by_distinct_on(inner),
                            fetch_upper_rel(inner, UPPERREL_FINAL, nullptr)->pathlist);
  for (Path* inside : items<Path>(paths)) {
    if (List* pathkeys = shared_order(root, rel, inside))
      add_path(rel, compat::subquery_scan_path(root, rel, inside, pathkeys));
  }
}

}  // namespace pgexact::node
