#include "extension/expressions/early_evaluation.h"

namespace pgexact {
namespace {

bool is_correlated(const PlannerInfo* root) {
  const PlannerInfo* outer = root->parent_root;
  return outer != nullptr && (outer->plan_params != NIL || is_correlated(outer));
}

bool is_plain_table(const PlannerInfo* root, const RelOptInfo* rel) {
  const RangeTblEntry* table = root->simple_rte_array[rel->relid];
  return table->rtekind == RTE_RELATION && table->relkind != RELKIND_FOREIGN_TABLE && !table->inh &&
         table->tablesample == nullptr;
}

// Whether it uses the result of a subquery that runs only when it is first needed.
bool uses_init_plan(const PlannerInfo* root, List* expressions) {
  const Bitmapset* used = pull_paramids(as<Expr>(expressions));
  for (; root != nullptr; root = root->parent_root) {
    for (const SubPlan* subplan : items<SubPlan>(root->init_plans)) {
      if (bms_overlap_list(used, subplan->setParam)) return true;
    }
  }
  return false;
}

bool is_sure_subquery(PlannerInfo* subquery) {
  const Query* query = subquery->parse;
  int number = 0;
  if (query->hasSubLinks || query->hasAggs || query->hasWindowFuncs || query->hasTargetSRFs ||
      query->groupingSets != NIL || query->havingQual != nullptr || query->rowMarks != NIL ||
      query->limitOffset != nullptr || query->limitCount != nullptr ||
      query->setOperations != nullptr ||
      !bms_get_singleton_member(subquery->all_baserels, &number)) {
    return false;
  }
  RelOptInfo* rel = find_base_rel(subquery, number);
  return is_plain_table(subquery, rel) && all_conditions(rel->baserestrictinfo, cannot_fail) &&
         std::ranges::all_of(
             items<TargetEntry>(query->targetList),
             [](const TargetEntry* target) { return IsA(without_relabel(target->expr), Var); }) &&
         relation_has_unique_index_for(subquery, rel, NIL, NIL, NIL);
}

}  // namespace

bool is_repeatable(const void* expression) {
  auto* node = as<Node>(expression);
  return !contain_volatile_functions(node) && !contain_subplans(node);
}

bool cannot_fail(const void* expression) {
  // contain_leaked_vars() knows which kinds of node can fail, but ignores calls on parameters.
  const auto is_leaky = [](Oid function, void*) { return !get_func_leakproof(function); };
  return is_repeatable(expression) && !contain_leaked_vars(as<Node>(expression)) &&
         !any_node(expression,
                   [&](Node* node) { return check_functions_in_node(node, is_leaky, nullptr); });
}

bool can_defer_errors(const Score& score, size_t own_call) {
  const auto is_safe = [](Expr* part) { return cannot_fail(part) || is_plain_code(part); };
  for (size_t i = 0; i < score.call_count; ++i) {
    const DistanceCall& call = score.calls()[i];
    if ((i != own_call || call.is_guarded) && !std::ranges::all_of(call.arguments, is_safe))
      return false;
  }
  return std::ranges::all_of(score.inputs(), is_safe, &Score::Input::expression);
}

bool may_be_volatile(const PlannerInfo* root, const void* expression) {
  const auto is_volatile = [](const PlannerInfo* subquery) {
    return subquery != nullptr && contain_volatile_functions(own_query(subquery));
  };
  return contain_volatile_functions(as<Node>(expression)) ||
         (contain_subplans(as<Node>(expression)) &&
          std::ranges::any_of(items<PlannerInfo>(root->glob->subroots), is_volatile));
}

Node* own_query(const PlannerInfo* root) {
  const std::span children = items<AppendRelInfo>(root->append_rel_list);
  const auto first = std::ranges::find_if(
      children, [](const AppendRelInfo* child) { return child->parent_reloid != InvalidOid; });
  const List* tables = root->parse->rtable;
  if (first == children.end() ||
      list_length(tables) + 1 - static_cast<int>((*first)->child_relid) != children.end() - first) {
    return as<Node>(root->parse);
  }
  auto* query = makeNode(Query);
  *query = *root->parse;
  query->rtable = list_copy_head(tables, static_cast<int>((*first)->child_relid) - 1);
  return as<Node>(query);
}

bool has_effects(const PlannerInfo* root) {
  const auto locks = [](Node* node) {
    return IsA(node, Query) && as<Query>(node)->rowMarks != NIL;
  };
  const auto has_some = [&](const PlannerInfo* level) {
    if (level == nullptr) return false;
    Node* query = own_query(level);
    return contain_volatile_functions(query) || any_node(query, locks);
  };
  for (const PlannerInfo* level = root; level != nullptr; level = level->parent_root) {
    if (has_some(level)) return true;
  }
  // A subquery that has been planned is no longer part of its query's tree.
  return std::ranges::any_of(items<PlannerInfo>(root->glob->subroots), has_some);
}

bool may_read_ahead(const PlannerInfo* root, const Path* rows) {
  const RelOptInfo* rel = rows->parent;
  if (!IS_SIMPLE_REL(rel) || (rel->rtekind != RTE_FUNCTION && !is_plain_table(root, rel)))
    return false;
  List* evaluated =
      list_concat(extract_actual_clauses(rel->baserestrictinfo, false), rows->pathtarget->exprs);
  return cannot_fail(evaluated) && !uses_init_plan(root, evaluated);
}

bool may_read_again(const PlannerInfo* root, const RelOptInfo* rel) {
  const auto is_harmless = [](Expr* condition) {
    return is_repeatable(condition) &&
           (!contain_leaked_vars(as<Node>(condition)) || is_plain_code(condition));
  };
  const auto is_plain_call = [](const RangeTblFunction* call) {
    return is_repeatable(call->funcexpr) && is_plain_code(call->funcexpr);
  };
  const auto has_steady_rows = [&](const RelOptInfo* member) {
    if (member->rtekind != RTE_FUNCTION) return is_plain_table(root, member);
    return std::ranges::all_of(
        items<RangeTblFunction>(root->simple_rte_array[member->relid]->functions), is_plain_call);
  };
  for (int i = -1; (i = bms_next_member(rel->relids, i)) >= 0;) {
    const RelOptInfo* member = root->simple_rel_array[i];
    if (member == nullptr || !has_steady_rows(member) ||
        !all_conditions(member->baserestrictinfo, is_harmless) ||
        !all_conditions(member->joininfo, is_harmless)) {
      return false;
    }
  }
  return root->placeholder_list == NIL && rel->cheapest_total_path->param_info == nullptr;
}

bool may_run_twice(const PlannerInfo* root) {
  for (int i = 1; i < root->simple_rel_array_size; ++i) {
    const RelOptInfo* rel = root->simple_rel_array[i];
    if (rel == nullptr || is_plain_table(root, rel)) continue;
    if (rel->rtekind != RTE_RELATION || !root->simple_rte_array[i]->inh) return false;
  }
  return !has_effects(root) && !any_node(root->parse, [](Node* node) {
    return IsA(node, SubPlan) || IsA(node, AlternativeSubPlan);
  });
}

bool children_share_hashed_subplan(const PlannerInfo* root, const RelOptInfo* rel) {
  return IS_OTHER_REL(rel) && is_correlated(root) && any_node(own_query(root), [](Node* node) {
           return IsA(node, SubPlan) && as<SubPlan>(node)->useHashTable;
         });
}

bool is_evaluated(const EState* executor, Expr* expression) {
  expression = without_relabel(expression);
  if (!IsA(expression, Param)) return IsA(expression, Const);
  const auto* parameter = as<Param>(expression);
  return parameter->paramkind == PARAM_EXTERN ||
         executor->es_param_exec_vals[parameter->paramid].execPlan == nullptr;
}

bool awaits_subquery(const EState* executor, const void* expression) {
  return any_node(expression, [&](Node* node) {
    return IsA(node, Param) && !is_evaluated(executor, as<Expr>(node));
  });
}

bool is_sure_value(const PlannerInfo* root, Expr* expression) {
  const auto* parameter = as<Param>(without_relabel(expression));
  if (!IsA(parameter, Param) || parameter->paramkind != PARAM_EXEC) return false;
  for (const SubPlan* subplan : items<SubPlan>(root->init_plans)) {
    if (!list_member_int(subplan->setParam, parameter->paramid)) continue;
    auto* subquery = as<PlannerInfo>(list_nth(root->glob->subroots, subplan->plan_id - 1));
    return subplan->subLinkType == EXPR_SUBLINK && subquery != nullptr &&
           is_sure_subquery(subquery);
  }
  return false;
}

}  // namespace pgexact
