#include "extension/pg/expression_safety.h"

#include <algorithm>

extern "C" {
#include <optimizer/clauses.h>
#include <optimizer/optimizer.h>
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

bool is_correlated(const PlannerInfo* root) {
  const PlannerInfo* outer = root->parent_root;
  return outer != nullptr && (outer->plan_params != NIL || is_correlated(outer));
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

Expr* without_relabel(Expr* expression) {
  while (IsA(expression, RelabelType)) expression = as<RelabelType>(expression)->arg;
  return expression;
}

}  // namespace pgexact
