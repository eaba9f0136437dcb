// Offers a search under `count(*) OVER ()`, which a pager adds to learn the number of all rows.
//
// A window would verify every row in order to count it. This counts them by another scan, which
// needs no distance.
#include "extension/planner/grouping.h"
#include "extension/planner/wanted_order.h"

namespace pgexact::node {
namespace {

bool counts_all_rows(PlannerInfo* root) {
  const std::span<WindowFunc* const> functions = items<WindowFunc>(functions_of_only_window(root));
  const auto is_count = [](const WindowFunc* one) {
    return one->winfnoid == F_COUNT_ && one->aggfilter == nullptr;
  };
  if (functions.empty() || !std::ranges::all_of(functions, is_count)) return false;
  const WindowClause* window = window_of(root, functions[0]);
  return window->partitionClause == NIL && window->orderClause == NIL &&
         window->frameOptions == FRAMEOPTION_DEFAULTS;
}

// EXPLAIN can print a window function only under a WindowAgg, so an aggregate stands for it.
Expr* count_of_rows() {
  Aggref* count = makeNode(Aggref);
  count->aggfnoid = F_COUNT_;
  count->aggtype = INT8OID;
  count->aggstar = true;
  count->aggkind = 'n';
  return as<Expr>(count);
}

Node* with_count(Node* node, void* nothing) {
  if (node != nullptr && IsA(node, WindowFunc)) return as<Node>(count_of_rows());
  return expression_tree_mutator(node, compat::callback(with_count), nothing);
}

// The scan tuple is the first child's row, and then the count of the second child's.
Plan* plan_total(PlannerInfo* /*root*/, RelOptInfo* /*rel*/, CustomPath* /*path*/, List* targets,
                 List* /*conditions*/, List* children) {
  CustomScan* scan =
      plan_above(children, total_methods, as<List>(with_count(as<Node>(targets), nullptr)));
  const auto last = static_cast<AttrNumber>(list_length(scan->custom_scan_tlist) + 1);
  scan->custom_scan_tlist =
      lappend(scan->custom_scan_tlist, makeTargetEntry(count_of_rows(), last, nullptr, false));
  return &scan->scan.plan;
}

const CustomPathMethods total_path{"Exact Total", plan_total, nullptr};

}  // namespace

// The path is added after the sort, where no node but a Limit can come above it.
void add_total_paths(PlannerInfo* root, RelOptInfo* ordered) {
  const Query* query = root->parse;
  if (!query->hasWindowFuncs || query->hasAggs || query->groupClause != NIL ||
      query->groupingSets != NIL || root->hasHavingQual || query->distinctClause != NIL ||
      query->hasTargetSRFs || root->tuple_fraction <= 0 || !counts_all_rows(root) ||
      !may_run_twice(root))
    return;
  RelOptInfo* joined = compat::joined_rel(root);
  Path* counted =
      &create_projection_path(root, joined, joined->cheapest_total_path, create_empty_pathtarget())
           ->path;
  PathTarget* target = as<Path>(linitial(ordered->pathlist))->pathtarget;
  const auto needs_total = [](const PathKey* key) {
    return std::ranges::any_of(items<EquivalenceMember>(key->pk_eclass->ec_members),
                               [](const EquivalenceMember* member) {
                                 return contain_window_function(as<Node>(member->em_expr));
                               });
  };
  if (std::ranges::any_of(items<PathKey>(root->sort_pathkeys), needs_total)) return;
  // The window reads every row before it returns one, which PostgreSQL 15 and 16 do not charge for.
  for (Path* windowed : items<Path>(ordered->pathlist))
    windowed->startup_cost = windowed->total_cost;
  for (Path* rows : items<Path>(joined->pathlist)) {
    if (!has_first_key(rows, root->sort_pathkeys)) continue;
    CustomPath* total = path_above(sorted_by(root, rows, root->sort_pathkeys), total_path, NIL);
    total->custom_paths = lappend(total->custom_paths, counted);
    Path& path = total->path;
    path.parent = ordered;
    path.pathtarget = target;
    path.parallel_safe = false;
    path.startup_cost += counted->total_cost;
    path.total_cost += counted->total_cost;
    add_path(ordered, &path);
  }
}

}  // namespace pgexact::node
