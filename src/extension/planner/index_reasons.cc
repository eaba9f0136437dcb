#include "extension/planner/index_reasons.h"

#include "extension/index/am/methods.h"
#include "extension/offload/settings.h"
#include "extension/planner/grouping.h"
#include "extension/planner/wanted_order.h"

namespace pgexact::node {
namespace {

const char* name_of(Metric metric) {
  switch (metric) {
    case Metric::l2:
      return "L2 distance";
    case Metric::cosine:
      return "cosine distance";
    case Metric::inner_product:
      return "inner product";
    case Metric::l1:
      return "L1 distance";
    case Metric::maxsim:
      return "maxsim";
    case Metric::hamming:
      return "Hamming distance";
    case Metric::jaccard:
      return "Jaccard distance";
    case Metric::subset:
      break;
  }
  return "";
}

Bitmapset* columns_in(Expr* expression, const RelOptInfo* rel) {
  Bitmapset* columns = nullptr;
  pull_varattnos(as<Node>(expression), rel->relid, &columns);
  return columns;
}

// An expression that the query sorts or filters by.
struct Use {
  enum class Role { first_key, later_key, condition, output };

  Expr* expression;
  Role role;
  bool descending;
};
using Role = Use::Role;

// Calls `visit` for each distance in each use.
template <class Visit>
void for_each_distance(PlannerInfo* root, const RelOptInfo* rel, const Visit& visit) {
  const auto offer = [&](void* expression, Role role, bool descending = false) {
    if (!contains_distance(as<Expr>(expression))) return;
    Node* own = as<Node>(expression);
    if (IS_OTHER_REL(rel))
      own = compat::for_child(root, compat::below_outer_joins(root, own), as<RelOptInfo>(rel));
    any_node(own, [&](Node* node) {
      if (const std::optional<DistanceCall> call = as_distance_call(as<Expr>(node)))
        visit(Use{as<Expr>(own), role, descending}, *call);
      return false;
    });
  };
  const auto offer_keys = [&](const List* clauses, int first) {
    for (int i = 0; i < list_length(clauses); ++i) {
      auto* clause = as<SortGroupClause>(list_nth(clauses, i));
      bool descending = false;
      get_equality_op_for_ordering_op(clause->sortop, &descending);
      offer(get_sortgroupclause_expr(clause, root->processed_tlist),
            i <= first ? Role::first_key : Role::later_key, descending);
    }
  };
  const Query* query = root->parse;
  offer_keys(query->sortClause, query->hasDistinctOn ? list_length(query->distinctClause) : 0);
  for (const WindowClause* window : items<WindowClause>(query->windowClause))
    offer_keys(window->orderClause, 0);
  // A child lacks its parent's conditions above outer joins.
  const RelOptInfo* whole =
      IS_OTHER_REL(rel) ? find_base_rel(root, bms_singleton_member(rel->top_parent_relids)) : rel;
  for (const RestrictInfo* condition :
       items<RestrictInfo>(list_concat_copy(rel->baserestrictinfo, whole->joininfo)))
    offer(condition->clause, Role::condition);
  // PostgreSQL keeps a join's equalities apart from its other conditions.
  for (const EquivalenceClass* group : items<EquivalenceClass>(root->eq_classes)) {
    for (const RestrictInfo* condition :
         items<RestrictInfo>(group->ec_has_const ? NIL : group->ec_sources))
      offer(condition->clause, Role::condition);
  }
  offer(query->havingQual, Role::condition);
  const PlannerInfo* above = root->parent_root;
  const bool above_may_use_it = above != nullptr && (above->parse->sortClause != NIL ||
                                                     above->parse->jointree->quals != nullptr);
  for (const TargetEntry* output :
       items<TargetEntry>(above_may_use_it ? root->processed_tlist : NIL))
    offer(output->expr, Role::output);
}

bool is_nullable(const PlannerInfo* root, const RelOptInfo* rel) {
  const Bitmapset* own = IS_OTHER_REL(rel) ? rel->top_parent_relids : rel->relids;
  return std::ranges::any_of(
      items<SpecialJoinInfo>(root->join_info_list), [&](SpecialJoinInfo* join) {
        return IS_OUTER_JOIN(join->jointype) &&
               (bms_overlap(own, join->syn_righthand) ||
                (join->jointype == JOIN_FULL && bms_overlap(own, join->syn_lefthand)));
      });
}

// Each of these returns null if what it looks at is not the cause.

const char* reason_in_call(IndexOptInfo* index, const DistanceCall& call, bool column_first,
                           Role role) {
  Expr* column = call.arguments[column_first ? 0 : 1];
  Expr* query = call.arguments[column_first ? 1 : 0];
  const Metric metric = index::outline_of(*index).metric;
  const char* subject = role == Role::condition ? "condition" : "order";
  if (call.metric != metric) {
    return psprintf("it is for %s and the %s is by %s", name_of(metric), subject,
                    name_of(call.metric));
  }
  if (column_first && !call.is_symmetric()) return "the column is maxsim's query, not its document";
  if (!is_same_vector(column, vector_column_of(index)))
    return psprintf("the %s casts or changes the column in another way than the index does",
                    subject);
  if (contain_volatile_functions(as<Node>(query)))
    return "the query vector is volatile; compute it in a subquery";
  if (columns_in(query, index->rel) != nullptr) return "the query vector depends on the same row";
  return nullptr;
}

const char* reason_in_table(const PlannerInfo* root, const IndexOptInfo* index) {
  if (!enable_indexscan) return "enable_indexscan is off";
  if (index->indpred != NIL && !index->predOK)
    return "the conditions do not imply its WHERE clause";
  if (root->simple_rte_array[index->rel->relid]->tablesample != nullptr)
    return "the table is sampled";
  return hides_rows_by_distance(root, index->rel) ? "a row-level security policy tests a distance"
                                                  : nullptr;
}

const char* reason_in_score(const Score& score, const DistanceCall& call, Expr* query,
                            bool descending, const char* for_far_rows) {
  const auto own = static_cast<size_t>(
      std::ranges::find(score.calls(), call.call, &DistanceCall::call) - score.calls().begin());
  if (own == score.call_count) return nullptr;
  if (!score.prefers_near(own, descending)) return for_far_rows;
  return score.calls()[own].is_guarded && !is_plain_code(query)
             ? "some rows may skip the distance, and its query vector calls a function of yours"
             : nullptr;
}

const char* reason_in_condition(PlannerInfo* root, const RelOptInfo* rel, Expr* condition,
                                const DistanceCall& call, Expr* query) {
  if (contain_agg_clause(as<Node>(condition))) return "the condition is on an aggregate";
  for (Expr* part : items<Expr>(alternatives_of(condition))) {
    const std::optional<Threshold> threshold = threshold_of(part);
    if (!threshold) return "the condition is not a limit on a distance, or an OR of such limits";
    if (!is_repeatable(part)) return "the condition is volatile, or runs a subquery for each row";
    if (needs_row(root, rel, threshold->score) || columns_in(threshold->limit, rel) != nullptr)
      return "the condition reads more of the row than one distance";
    if (const char* reason =
            reason_in_score(threshold->score, call, query, threshold->is_lower_limit,
                            "the condition keeps the farthest rows"))
      return reason;
  }
  return nullptr;
}

const char* reason_in_order(PlannerInfo* root, const RelOptInfo* rel, const Use& use,
                            const DistanceCall& call, Expr* query) {
  const Query* whole = root->parse;
  if (!is_repeatable(use.expression))
    return "the sort key is volatile, or runs a subquery for each row";
  if (use.role == Role::later_key) return "the distance is not in the first sort key";
  if (!starts_with_distance(root->query_pathkeys) && !best_rows_of(root)) {
    if (whole->hasAggs || whole->groupClause != NIL)
      return "the query's aggregates or groups need every row";
    if (whole->hasWindowFuncs) return "the query's window needs every row";
    if (use.role == Role::output)
      return "its subquery only computes the distance, and no order or limit reaches it";
    return "the rows are first sorted or made distinct by something else";
  }
  if (contain_agg_clause(as<Node>(use.expression)) || use.role == Role::output) return nullptr;
  const std::optional<Score> score = as_score(use.expression);
  if (!score) return "the sort key applies a function to the distance that has no known bounds";
  if (call.metric == Metric::maxsim && needs_row(root, rel, *score))
    return "it serves maxsim alone, and not a blend with other columns";
  return reason_in_score(*score, call, query, use.descending,
                         "the order puts the farthest rows first");
}

bool has_scan_path(const RelOptInfo* rel) {
  return std::ranges::any_of(items<CustomPath>(rel->pathlist), [](const CustomPath* path) {
    return IsA(path, CustomPath) && path->methods == &scan_path_methods;
  });
}

}  // namespace

const char* reason_unused(PlannerInfo* root, IndexOptInfo* index) {
  RelOptInfo* rel = index->rel;
  // A plain index scan may serve the query, and nothing tells whether the plan has one.
  if (!settings::scan_node) return nullptr;
  const auto reads_column = [&](Expr* argument) {
    return bms_overlap(columns_in(argument, rel), columns_in(vector_column_of(index), rel));
  };
  bool has_fitting_use = false;
  const char* first = nullptr;
  for_each_distance(root, rel, [&](const Use& use, const DistanceCall& call) {
    if (std::ranges::none_of(call.arguments, reads_column)) return;
    const bool column_first = reads_column(call.arguments[0]);
    Expr* query = call.arguments[column_first ? 1 : 0];
    // Above an outer join, a column is another expression than the table's own.
    Expr* column = call.arguments[column_first ? 0 : 1];
    const bool is_above_joins =
        use.role != Role::condition || (IsA(column, Var) && IsA(vector_column_of(index), Var) &&
                                        !equal(column, vector_column_of(index)));
    const char* reason = is_above_joins && is_nullable(root, rel)
                             ? "an outer join may add rows that its table lacks"
                             : reason_in_call(index, call, column_first, use.role);
    if (reason == nullptr) reason = reason_in_table(root, index);
    if (reason == nullptr) {
      reason = use.role == Role::condition
                   ? reason_in_condition(root, rel, use.expression, call, query)
                   : reason_in_order(root, rel, use, call, query);
    }
    has_fitting_use = has_fitting_use || reason == nullptr;
    if (first == nullptr) first = reason;
  });
  if (!has_fitting_use) return first;
  const bool was_weighed =
      has_scan_path(rel) || bms_membership(root->all_baserels) == BMS_SINGLETON;
  return was_weighed ? costs_more : "no plan for this join that uses it is both safe and quicker";
}

bool has_distance_of(PlannerInfo* root, const RelOptInfo* rel, AttrNumber column) {
  bool is_found = false;
  for_each_distance(root, rel, [&](const Use& /*use*/, const DistanceCall& call) {
    is_found = is_found || bms_is_member(column - FirstLowInvalidHeapAttributeNumber,
                                         columns_in(call.call, rel));
  });
  return is_found;
}

}  // namespace pgexact::node
