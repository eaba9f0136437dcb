// Offers nested loops for an order by a distance whose query vector comes from another table.
//
// The inner side searches for each outer row. If there is one such row at most, the join is in
// order as it stands. Otherwise only each search's first rows can reach the LIMIT, and PostgreSQL
// sorts those.
#include "cost/search_constants.h"
#include "extension/planner/wanted_order.h"

namespace pgexact::node {
namespace {

bool has_one_row_at_most(const Query* query) {
  const auto* limit = as<Const>(
      query->limitCount != nullptr ? eval_const_expressions(nullptr, query->limitCount) : nullptr);
  if (limit != nullptr && IsA(limit, Const) && !limit->constisnull &&
      DatumGetInt64(limit->constvalue) <= 1 && query->limitOption == LIMIT_OPTION_COUNT) {
    return true;
  }
  return query->commandType == CMD_SELECT && !query->hasTargetSRFs && query->groupClause == NIL &&
         query->groupingSets == NIL && (query->hasAggs || query->rtable == NIL);
}

bool has_one_row_at_most(PlannerInfo* root, RelOptInfo* rel) {
  if (rel->reloptkind != RELOPT_BASEREL) return false;
  const RangeTblEntry* table = root->simple_rte_array[rel->relid];
  switch (table->rtekind) {
    case RTE_RELATION:
      return relation_has_unique_index_for(root, rel, NIL, NIL, NIL);
    case RTE_FUNCTION:
      return !expression_returns_set(as<Node>(table->functions));
    case RTE_SUBQUERY:
      return has_one_row_at_most(table->subquery);
    case RTE_CTE:
      for (Index up = table->ctelevelsup; up > 0; --up) root = root->parent_root;
      return std::ranges::any_of(items<CommonTableExpr>(root->parse->cteList),
                                 [&](const CommonTableExpr* cte) {
                                   return strcmp(cte->ctename, table->ctename) == 0 &&
                                          has_one_row_at_most(as<Query>(cte->ctequery));
                                 });
    default:
      return table->rtekind == RTE_RESULT;
  }
}

Path* limited(PlannerInfo* root, Path* search, Node* count) {
  const double rows = wanted_rows(root) > 0 ? wanted_rows(root) : cost::usual_limit;
  LimitPath* limit =
      create_limit_path(root, search->parent, search, nullptr, as<Node>(copyObjectImpl(count)),
                        LIMIT_OPTION_COUNT, 0, static_cast<int64>(std::min(rows, search->rows)));
  limit->path.param_info = search->param_info;
  limit->path.parallel_safe = false;
  return &limit->path;
}

}  // namespace

void add_ordered_joins(PlannerInfo* root, RelOptInfo* join, RelOptInfo* outer, RelOptInfo* inner,
                       JoinType type, JoinPathExtraData* extra) {
  Path* outer_rows = outer->cheapest_total_path;
  if (type != JOIN_INNER || inner->reloptkind != RELOPT_BASEREL || inner->indexlist == NIL ||
      outer_rows->param_info != nullptr || !starts_with_distance(root->query_pathkeys)) {
    return;
  }
  const bool is_last = bms_is_subset(root->all_baserels, join->relids);
  // The search would test these conditions on rows that another plan's earlier join drops.
  const auto is_safe = [](Expr* one) { return cannot_fail(one) || threshold_of(one); };
  if (!is_last && !all_conditions(extra->restrictlist, is_safe)) return;
  const bool is_in_order = has_one_row_at_most(root, outer);
  Node* count = is_in_order || !is_last ? nullptr : rows_within_limit(root);
  Path* search =
      is_in_order || count != nullptr ? search_for_each_row(root, inner, outer, !is_last) : nullptr;
  if (search == nullptr ||
      (!is_in_order && !pathkeys_contained_in(root->query_pathkeys, search->pathkeys)))
    return;
  if (!is_in_order) search = limited(root, search, count);
  JoinCostWorkspace costs;
  initial_cost_nestloop(root, &costs, type, outer_rows, search, extra);
  NestPath* loop =
      create_nestloop_path(root, join, type, &costs, extra, outer_rows, search, extra->restrictlist,
                           is_in_order ? search->pathkeys : NIL, nullptr);
  // The search must see every condition of the join.
  if (loop->jpath.joinrestrictinfo != NIL) return;
  if (!is_in_order) loop->jpath.path.rows = clamp_row_est(outer_rows->rows * search->rows);
  add_path(join, &loop->jpath.path);
}

}  // namespace pgexact::node
