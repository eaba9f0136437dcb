// Offers joins whose outer side is a scan node that the inner side's keys restrict.
//
// The join still runs as it would. The node only reads the inner side's rows once more, to skip
// those of its own that the join would drop.
#include "extension/index/storage/filter_values.h"
#include "extension/planner/scan_cost.h"

namespace pgexact::node {
namespace {

const CustomPath* ordered_scan_of(const RelOptInfo* rel) {
  for (const auto* path : items<CustomPath>(rel->pathlist)) {
    if (IsA(path, CustomPath) && path->methods == &scan_path_methods &&
        path->path.pathkeys != NIL && path->path.param_info == nullptr) {
      return path;
    }
  }
  return nullptr;
}

struct JoinKey {
  Expr* column;
  Expr* key;
  Oid operation;
  Oid collation;
};

std::optional<JoinKey> key_of(const RestrictInfo* condition, const RelOptInfo* outer,
                              const RelOptInfo* inner) {
  if (condition->mergeopfamilies == NIL) return {};
  const auto* test = as<OpExpr>(condition->clause);
  const bool outer_first = bms_equal(condition->left_relids, outer->relids);
  const std::span<Expr* const> sides = items<Expr>(test->args);
  const JoinKey found{sides[outer_first ? 0 : 1], sides[outer_first ? 1 : 0],
                      outer_first ? test->opno : get_commutator(test->opno), test->inputcollid};
  const bool spans_both =
      bms_equal(outer_first ? condition->left_relids : condition->right_relids, outer->relids) &&
      bms_is_subset(outer_first ? condition->right_relids : condition->left_relids, inner->relids);
  if (!spans_both || found.operation == InvalidOid || !IsA(without_relabel(found.key), Var))
    return {};
  return found;
}

// Whether a sieve or a b-tree may find the rows that have such keys.
bool can_find(Expr* column, const CustomPath* scan) {
  column = without_relabel(column);
  return plan_of(scan).btree_on(column) != InvalidOid ||
         std::ranges::any_of(items<Expr>(filter_columns_of(index_of(scan))),
                             [&](Expr* one) { return equal(without_relabel(one), column); });
}

// Testing each row may take a scan of the table, so no index must offer a quicker way.
bool can_test_each_row(Expr* column, const RelOptInfo* rel) {
  const std::optional<index::FilterType> type = index::filter_type(type_of(column));
  return type && !type->is_array && !type->is_json() && is_repeatable(column) &&
         is_plain_code(column) && !contains_distance(column) &&
         std::ranges::none_of(items<Path>(rel->pathlist), [](const Path* path) {
           return path->param_info != nullptr && !IsA(path, CustomPath);
         });
}

Path* keyed_scan(PlannerInfo* root, const CustomPath* plain, const RelOptInfo* join,
                 RelOptInfo* inner, const JoinKey& key) {
  PathTarget* target = create_empty_pathtarget();
  add_column_to_pathtarget(target, key.key, 0);
  Path* keys = &create_projection_path(root, inner, inner->cheapest_total_path,
                                       set_pathtarget_cost_width(root, target))
                    ->path;
  CustomPath* scan = makeNode(CustomPath);
  *scan = *plain;
  ScanPlan plan = plan_of(plain);
  plan.join = {key.operation, key.collation, contain_mutable_functions(own_query(root)),
               !can_find(key.column, plain)};
  estimate_keyed(root, *join, *keys, scan->path, plan);
  scan->path.parallel_safe = scan->path.parallel_safe && keys->parallel_safe;
  scan->custom_paths = lappend(list_copy(plain->custom_paths), keys);
  ScanExpressions expressions = expressions_of(plain);
  expressions.join_key = key.column;
  set_private(*scan, plan, expressions);
  return &scan->path;
}

}  // namespace

void add_keyed_joins(PlannerInfo* root, RelOptInfo* join, RelOptInfo* outer, RelOptInfo* inner,
                     JoinType type, const JoinPathExtraData* extra) {
  if ((type != JOIN_INNER && type != JOIN_SEMI) || outer->reloptkind != RELOPT_BASEREL ||
      root->rowMarks != NIL)
    return;
  const CustomPath* plain = ordered_scan_of(outer);
  if (plain == nullptr || plan_of(plain).has_join_keys() || !may_read_again(root, inner)) return;
  for (const RestrictInfo* condition : items<RestrictInfo>(extra->restrictlist)) {
    const std::optional<JoinKey> key = key_of(condition, outer, inner);
    if (!key || (!can_find(key->column, plain) && !can_test_each_row(key->column, outer))) continue;
    // The planner makes the joins, as if the table had no other path.
    List* paths =
        std::exchange(outer->pathlist, lappend(NIL, keyed_scan(root, plain, join, inner, *key)));
    add_paths_to_joinrel(root, join, outer, inner, type, extra->sjinfo, extra->restrictlist);
    outer->pathlist = paths;
    return;
  }
}

}  // namespace pgexact::node
