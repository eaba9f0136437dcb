#include "extension/executor/early_value.h"

#include "extension/pg/expression_safety.h"
#include "extension/planner/plain_code.h"

extern "C" {
#include <optimizer/optimizer.h>
}

namespace pgexact::node {
namespace {

bool awaits_subquery(Node* node, void* executor) {
  if (node == nullptr) return false;
  if (IsA(node, Param)) return !is_evaluated(static_cast<EState*>(executor), as<Expr>(node));
  return expression_tree_walker(node, compat::callback(awaits_subquery), executor);
}

}  // namespace

bool EarlyValue::suits(Expr* expression) {
  return !contain_var_clause(as<Node>(expression)) && is_repeatable(as<Node>(expression));
}

std::optional<NullableDatum> EarlyValue::compute(bool is_needed) {
  if (!is_needed && pg([&] { return awaits_subquery(as<Node>(expression_), node_->state); }))
    return {};
  if (state_ == nullptr) {
    is_plain_ = pg([&] { return is_plain_code(expression_); });
    const InContext lasting(node_->state->es_query_cxt);
    state_ = pg([&] { return ExecInitExpr(expression_, node_); });
  }
  NullableDatum found{};
  const auto evaluate = [&] {
    found.value = ExecEvalExprSwitchContext(state_, node_->ps_ExprContext, &found.isnull);
  };
  if (is_needed) {
    pg(evaluate);
  } else if (!is_plain_ || !pg_attempt(evaluate)) {
    return {};
  }
  return found;
}

}  // namespace pgexact::node
