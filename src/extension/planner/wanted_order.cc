#include "extension/planner/wanted_order.h"

#include "cost/search_constants.h"
#include "extension/pg/numbers.h"
#include "extension/planner/grouping.h"

namespace pgexact::node {
namespace {

struct Key {
  Expr* expression;
  Oid order;  // an operator
  bool nulls_first;
};

Key key_of(const PlannerInfo* root, SortGroupClause* clause) {
  return {as<Expr>(get_sortgroupclause_expr(clause, root->processed_tlist)), clause->sortop,
          clause->nulls_first};
}

// The partitions' paths need their own members of a class that is made this late.
void add_child_members(PlannerInfo* root, int number) {
  for (AppendRelInfo* link : items<AppendRelInfo>(root->append_rel_list)) {
    RelOptInfo* parent = root->simple_rel_array[link->parent_relid];
    RelOptInfo* child = root->simple_rel_array[link->child_relid];
    if (parent == nullptr || child == nullptr || !bms_is_member(number, parent->eclass_indexes))
      continue;
    Bitmapset* all = std::exchange(parent->eclass_indexes, bms_make_singleton(number));
    add_child_rel_equivalences(root, link, parent, child);
    parent->eclass_indexes = all;
  }
}

// Leaves out a key under which all rows tie, as the planner's own lists do.
List* with_key(PlannerInfo* root, List* pathkeys, const Key& key) {
  const int classes = list_length(root->eq_classes);
  PathKey* made = compat::make_pathkey(root, key.expression, key.order, key.nulls_first);
  if (list_length(root->eq_classes) > classes) add_child_members(root, classes);
  const bool repeats =
      std::ranges::count(items<PathKey>(pathkeys), made->pk_eclass, &PathKey::pk_eclass) > 0;
  return repeats || made->pk_eclass->ec_has_const ? pathkeys : lappend(pathkeys, made);
}

struct Translation {
  Index subquery;
  const List* outputs;
  bool has_failed;
};

Node* with_outputs(Node* node, void* context) {
  auto& translation = *static_cast<Translation*>(context);
  if (node == nullptr) return nullptr;
  if (!IsA(node, Var) && !IsA(node, PlaceHolderVar))
    return expression_tree_mutator(node, compat::callback(with_outputs), context);
  const auto* column = as<Var>(node);
  if (IsA(node, Var) && static_cast<Index>(column->varno) == translation.subquery &&
      column->varattno > 0 && column->varattno <= list_length(translation.outputs)) {
    return as<Node>(as<TargetEntry>(list_nth(translation.outputs, column->varattno - 1))->expr);
  }
  translation.has_failed = true;
  return node;
}

// A path key of the query above, on the columns of its subquery `rel`, as `inner` would compute it.
std::optional<Key> key_inside(const PathKey& key, const RelOptInfo* rel, const PlannerInfo* inner) {
  if (key.pk_eclass->ec_has_volatile) return {};
  for (const auto* member :
       items<EquivalenceMember>(compat::members_of(key.pk_eclass, rel->relids))) {
    if (!bms_equal(member->em_relids, rel->relids)) continue;
    Translation translation{rel->relid, inner->processed_tlist, false};
    Node* inside = with_outputs(as<Node>(member->em_expr), &translation);
    const Oid order = compat::order_operator(key, member->em_datatype);
    if (!translation.has_failed && is_repeatable(inside) && !expression_returns_set(inside) &&
        order != InvalidOid && exprCollation(inside) == key.pk_eclass->ec_collation) {
      return Key{as<Expr>(inside), order, key.pk_nulls_first};
    }
  }
  return {};
}

// Which of the subqueries of the query above this one is. While it is being planned nothing says
// so, and this is only a guess.
const RelOptInfo* place_above(const PlannerInfo* root) {
  const PlannerInfo* above = root->parent_root;
  if (above == nullptr || above->query_pathkeys == NIL || above->tuple_fraction <= 0 ||
      root->parse->limitCount != nullptr || root->parse->limitOffset != nullptr) {
    return nullptr;
  }
  for (int i = 1; i < above->simple_rel_array_size; ++i) {
    const RelOptInfo* rel = above->simple_rel_array[i];
    const RangeTblEntry* table = above->simple_rte_array[i];
    if (rel == nullptr || rel->rtekind != RTE_SUBQUERY || table->inh || table->security_barrier ||
        rel->subroot != nullptr ||
        list_length(table->subquery->targetList) != list_length(root->parse->targetList)) {
      continue;
    }
    const std::optional<Key> key =
        key_inside(*as<PathKey>(linitial(above->query_pathkeys)), rel, root);
    if (key && contains_distance(key->expression)) return rel;
  }
  return nullptr;
}

// The first key that the query's result will be sorted by, under a LIMIT.
std::optional<Key> first_key_of_result(const PlannerInfo* root, const RelOptInfo* place) {
  if (place != nullptr)
    return key_inside(*as<PathKey>(linitial(root->parent_root->query_pathkeys)), place, root);
  if (root->parse->sortClause == NIL || root->tuple_fraction <= 0) return {};
  return key_of(root, as<SortGroupClause>(linitial(root->parse->sortClause)));
}

List* order_for_groups(PlannerInfo* root, const BestRows& best, const RelOptInfo* place) {
  const std::optional<Key> key = first_key_of_result(root, place);
  bool descending = false;
  if (key) get_equality_op_for_ordering_op(key->order, &descending);
  if (!key || descending != best.descending || !is_repeatable(best.score)) return NIL;
  if (best.form == BestRows::Form::aggregate && equal(key->expression, best.aggregate))
    return with_key(root, NIL, {best.score, key->order, key->nulls_first});
  const bool is_same = equal(key->expression, best.score) && key->nulls_first == best.nulls_first;
  return best.form == BestRows::Form::distinct_on && is_same ? order_within_groups(root) : NIL;
}

// The subquery would compute the keys of rows that the query above drops, so it must drop none.
List* order_from_above(PlannerInfo* root, const RelOptInfo* place) {
  const Query* query = root->parse;
  const PlannerInfo* above = root->parent_root;
  if (place == nullptr || root->query_pathkeys != NIL || query->hasAggs || query->hasWindowFuncs ||
      query->hasTargetSRFs || place->baserestrictinfo != NIL ||
      bms_membership(above->all_baserels) == BMS_MULTIPLE) {
    return NIL;
  }
  List* pathkeys = NIL;
  for (const PathKey* outside : items<PathKey>(above->query_pathkeys)) {
    const std::optional<Key> key = key_inside(*outside, place, root);
    if (!key) break;
    pathkeys = with_key(root, pathkeys, *key);
  }
  return pathkeys;
}

// A table's paths are kept for a quick start only if the table says so.
void set_wanted_rows(PlannerInfo* root, double tuple_fraction) {
  root->tuple_fraction = tuple_fraction;
  for (RelOptInfo* rel :
       std::span(root->simple_rel_array, static_cast<size_t>(root->simple_rel_array_size))) {
    if (rel != nullptr) rel->consider_startup = true;
  }
}

Node* bigint(int64 value) {
  return as<Node>(makeConst(INT8OID, -1, InvalidOid, 8, Int64GetDatum(value), false, true));
}

Node* extreme(MinMaxOp which, Node* a, Node* b) {
  MinMaxExpr* made = makeNode(MinMaxExpr);
  made->minmaxtype = INT8OID;
  made->op = which;
  made->args = lappend(lappend(NIL, a), b);
  return as<Node>(made);
}

}  // namespace

void adopt_wanted_order(PlannerInfo* root) {
  const RelOptInfo* place = place_above(root);
  if (starts_with_distance(root->query_pathkeys)) {
    // PostgreSQL takes a subquery under a join to be read to its end.
    if (place != nullptr && root->tuple_fraction <= 0 &&
        root->query_pathkeys == root->sort_pathkeys)
      set_wanted_rows(root, root->parent_root->tuple_fraction);
    Expr* last = root->parse->hasWindowFuncs ? last_rank_of(root) : nullptr;
    const auto* rank =
        as<Const>(last != nullptr ? estimate_expression_value(root, as<Node>(last)) : nullptr);
    if (rank == nullptr) return;
    const bool is_known = IsA(rank, Const) && !rank->constisnull;
    set_wanted_rows(root, is_known
                              ? std::max(1.0, nearest_double(rank->constvalue, rank->consttype))
                              : cost::usual_limit);
    return;
  }
  const std::optional<BestRows> best = best_rows_of(root);
  List* pathkeys = best ? order_for_groups(root, *best, place) : order_from_above(root, place);
  if (pathkeys == NIL) pathkeys = order_of_groups_by_key(root);
  if (!starts_with_distance(pathkeys)) return;
  root->query_pathkeys = pathkeys;
  if (place != nullptr) set_wanted_rows(root, root->parent_root->tuple_fraction);
}

double wanted_rows(const PlannerInfo* root) {
  if (root->limit_tuples > 0) return root->limit_tuples;
  return root->tuple_fraction >= 1 ? root->tuple_fraction : 0;
}

Node* rows_within_limit(const PlannerInfo* root) {
  const Query* query = root->parse;
  if (query->limitCount == nullptr || query->limitOption != LIMIT_OPTION_COUNT || query->hasAggs ||
      root->hasHavingQual || query->groupClause != NIL || query->groupingSets != NIL ||
      query->distinctClause != NIL || query->hasWindowFuncs || query->hasTargetSRFs ||
      root->rowMarks != NIL || root->sort_pathkeys != root->query_pathkeys ||
      !is_repeatable(query->limitCount) || !is_repeatable(query->limitOffset)) {
    return nullptr;
  }
  if (query->limitOffset == nullptr) return query->limitCount;
  // A NULL count means no limit and a NULL offset none, and their sum must not overflow.
  Node* most = bigint(INT64_MAX / 2);
  Node* offset = extreme(IS_LEAST, extreme(IS_GREATEST, query->limitOffset, bigint(0)), most);
  return as<Node>(makeFuncExpr(
      F_INT8PL, INT8OID, lappend(lappend(NIL, extreme(IS_LEAST, query->limitCount, most)), offset),
      InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL));
}

bool starts_with_distance(const List* pathkeys) {
  return pathkeys != NIL &&
         std::ranges::any_of(
             items<EquivalenceMember>(as<PathKey>(linitial(pathkeys))->pk_eclass->ec_members),
             contains_distance, &EquivalenceMember::em_expr);
}

List* order_within_groups(PlannerInfo* root) {
  const auto groups = static_cast<size_t>(list_length(root->parse->distinctClause));
  List* pathkeys = NIL;
  for (SortGroupClause* clause : items<SortGroupClause>(root->parse->sortClause).subspan(groups)) {
    const Key key = key_of(root, clause);
    if (!is_repeatable(key.expression)) return NIL;
    pathkeys = with_key(root, pathkeys, key);
  }
  return pathkeys;
}

// HAVING may drop a group whose distance would fail. A primary key says nothing of a table's heirs.
List* order_of_groups_by_key(PlannerInfo* root) {
  const Query* query = root->parse;
  if (root->group_pathkeys == NIL || query->groupingSets != NIL || root->hasHavingQual ||
      query->hasWindowFuncs || query->distinctClause != NIL || root->tuple_fraction <= 0 ||
      !grouping_is_sortable(query->groupClause) || !starts_with_distance(root->sort_pathkeys))
    return NIL;
  auto* first = as<PathKey>(linitial(root->sort_pathkeys));
  Expr* key = key_of(root, as<SortGroupClause>(linitial(query->sortClause))).expression;
  constexpr int all = PVC_INCLUDE_AGGREGATES | PVC_INCLUDE_PLACEHOLDERS;
  const std::span<Var* const> columns = items<Var>(pull_var_clause(as<Node>(key), all));
  const auto is_of_first_table = [&](const Var* column) {
    return IsA(column, Var) && column->varno == columns[0]->varno;
  };
  if (columns.empty() || !std::ranges::all_of(columns, is_of_first_table) || !is_repeatable(key) ||
      expression_returns_set(as<Node>(key)) || list_member_ptr(root->group_pathkeys, first) ||
      std::ranges::none_of(items<EquivalenceMember>(first->pk_eclass->ec_members),
                           [&](const EquivalenceMember* one) { return equal(one->em_expr, key); }))
    return NIL;
  const RangeTblEntry* table = root->simple_rte_array[columns[0]->varno];
  List* constraints = NIL;
  const bool is_by_key =
      table->rtekind == RTE_RELATION &&
      (!table->inh || table->relkind == RELKIND_PARTITIONED_TABLE) &&
      check_functional_grouping(table->relid, static_cast<Index>(columns[0]->varno), 0,
                                get_sortgrouplist_exprs(query->groupClause, root->processed_tlist),
                                &constraints);
  return is_by_key ? lcons(first, list_copy(root->group_pathkeys)) : NIL;
}

bool has_first_key(const Path* path, List* pathkeys) {
  return path->param_info == nullptr &&
         pathkeys_contained_in(list_copy_head(pathkeys, 1), path->pathkeys);
}

Path* sorted_by(PlannerInfo* root, Path* path, List* pathkeys) {
  int sorted = 0;
  if (pathkeys_count_contained_in(pathkeys, path->pathkeys, &sorted)) return path;
  return as<Path>(create_incremental_sort_path(root, path->parent, path, pathkeys, sorted, -1));
}

List* shared_order(PlannerInfo* root, const RelOptInfo* rel, const Path* inside) {
  List* shared = NIL;
  for (PathKey* outside : items<PathKey>(root->query_pathkeys)) {
    const std::optional<Key> key = key_inside(*outside, rel, rel->subroot);
    if (!key || list_length(shared) == list_length(inside->pathkeys) ||
        compat::make_pathkey(rel->subroot, key->expression, key->order, key->nulls_first) !=
            list_nth(inside->pathkeys, list_length(shared))) {
      break;
    }
    shared = lappend(shared, outside);
  }
  return shared;
}

}  // namespace pgexact::node
