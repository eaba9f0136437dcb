#include "extension/expressions/early_value.h"

namespace pgexact {

bool EarlyValue::suits(Expr* expression) {
  return !contain_var_clause(as<Node>(expression)) && is_repeatable(expression);
}

std::optional<NullableDatum> EarlyValue::compute(bool is_needed) {
  has_failed_ = false;
  if (!is_needed && pg([&] { return awaits_subquery(node_->state, expression_); })) return {};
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
    return found;
  }
  has_failed_ = is_plain_ && !pg_attempt(evaluate);
  return is_plain_ && !has_failed_ ? std::optional(found) : std::nullopt;
}

}  // namespace pgexact
