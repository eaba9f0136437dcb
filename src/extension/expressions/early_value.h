// An expression that is the same for all rows, and that a search would like to know before any row
// has needed it.
//
// Computing it then must raise no error that the plan without the index would not. So it is
// computed early only if it runs none of the user's code, and an error just leaves it unknown.
#pragma once

#include "extension/expressions/early_evaluation.h"

namespace pgexact {

class EarlyValue {
 public:
  // The node must outlive this.
  EarlyValue(Expr* expression, PlanState& node) : expression_(expression), node_(&node) {}

  // Whether the expression suits this class. It may raise a PostgreSQL error.
  static bool suits(Expr* expression);

  // `is_needed` says that the plan has computed it for some row. The value lasts until the next
  // row.
  std::optional<NullableDatum> compute(bool is_needed);
  // Whether the last compute() met an error, as any row that needs the value will.
  bool has_failed() const { return has_failed_; }
  Oid type() const { return type_of(expression_); }

 private:
  Expr* expression_;
  PlanState* node_;
  ExprState* state_ = nullptr;
  bool is_plain_ = false;
  bool has_failed_ = false;
};

}  // namespace pgexact
