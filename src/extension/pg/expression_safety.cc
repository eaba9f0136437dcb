#include "extension/pg/expression_safety.h"

#include <algorithm>

extern "C" {
#include <catalog/pg_class.h>
#include <optimizer/clauses.h>
#include <optimizer/optimizer.h>
#include <optimizer/pathnode.h>
#include <utils/lsyscache.h>
}

namespace pgexact {
namespace {

bool calls_leaky_function(Node* node, void* /*context*/) {
  if (node == nullptr) return false;
  const auto is_leaky = [](Oid function, void*) { return !get_func_leakproof(function); };
  return check_functions_in_node(node, is_leaky, nullptr) ||
         expression_tree_walker(node, compat::callback(calls_leaky_function), nullptr);
}

bool has_hashed_subplan(Node* node, void* /*context*/) {
  if (node == nullptr) return false;
  return (IsA(node, SubPlan) && as<SubPlan>(node)->useHashTable) ||
         expression_tree_walker(node, compat::callback(has_hashed_subplan), nullptr);
}

bool has_awaited_parameter(Node* node, void* executor) {
  if (node == nullptr) return false;
  if (IsA(node, Param)) return !is_evaluated(static_cast<EState*>(executor), as<Expr>(node));
  return expression_tree_walker(node, compat::callback(has_awaited_parameter), executor);
}

bool is_correlated(const PlannerInfo* root) {
  const PlannerInfo* outer = root->parent_root;
  return outer != nullptr && (outer->plan_params != NIL || is_correlated(outer));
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
  const RangeTblEntry* table = subquery->simple_rte_array[number];
  RelOptInfo* rel = find_base_rel(subquery, number);
  const auto is_harmless = [](const RestrictInfo* condition) {
    return cannot_fail(as<Node>(condition->clause));
  };
  return table->rtekind == RTE_RELATION && table->relkind == RELKIND_RELATION && !table->inh &&
         table->tablesample == nullptr &&
         std::ranges::all_of(items<RestrictInfo>(rel->baserestrictinfo), is_harmless) &&
         std::ranges::all_of(
             items<TargetEntry>(query->targetList),
             [](const TargetEntry* target) { return IsA(without_relabel(target->expr), Var); }) &&
         relation_has_unique_index_for(subquery, rel, NIL, NIL, NIL);
}

}  // namespace

bool is_repeatable(Node* expression) {
  return !contain_volatile_functions(expression) && !contain_subplans(expression);
}

bool cannot_fail(Node* expression) {
  // contain_leaked_vars() knows which kinds of node can fail, but ignores calls on parameters.
  return is_repeatable(expression) && !contain_leaked_vars(expression) &&
         !calls_leaky_function(expression, nullptr);
}

bool uses_init_plan(const PlannerInfo* root, Node* expression) {
  const Bitmapset* used = pull_paramids(as<Expr>(expression));
  for (; root != nullptr; root = root->parent_root) {
    for (const SubPlan* subplan : items<SubPlan>(root->init_plans)) {
      if (bms_overlap_list(used, subplan->setParam)) return true;
    }
  }
  return false;
}

bool may_be_volatile(const PlannerInfo* root, Node* expression) {
  const auto is_volatile = [](const PlannerInfo* subquery) {
    return subquery != nullptr && contain_volatile_functions(as<Node>(subquery->parse));
  };
  return contain_volatile_functions(expression) ||
         (contain_subplans(expression) &&
          std::ranges::any_of(items<PlannerInfo>(root->glob->subroots), is_volatile));
}

bool children_share_hashed_subplan(const PlannerInfo* root, const RelOptInfo* rel) {
  return IS_OTHER_REL(rel) && is_correlated(root) &&
         query_tree_walker(root->parse, compat::callback(has_hashed_subplan), nullptr, 0);
}

bool is_evaluated(const EState* executor, Expr* expression) {
  expression = without_relabel(expression);
  if (!IsA(expression, Param)) return IsA(expression, Const);
  const auto* parameter = as<Param>(expression);
  return parameter->paramkind == PARAM_EXTERN ||
         executor->es_param_exec_vals[parameter->paramid].execPlan == nullptr;
}

bool awaits_subquery(const EState* executor, Node* expression) {
  return has_awaited_parameter(expression, const_cast<EState*>(executor));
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

Expr* without_relabel(Expr* expression) {
  while (IsA(expression, RelabelType)) expression = as<RelabelType>(expression)->arg;
  return expression;
}

}  // namespace pgexact
