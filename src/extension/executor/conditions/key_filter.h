// Drops the rows that a join above the scan would drop, where no sieve or b-tree can leave them
// out. It runs after the table's own filters, and spares those rows their distance.
#pragma once

#include "extension/executor/conditions/filter_columns.h"
#include "extension/executor/conditions/steps.h"

namespace pgexact::node {

class KeyFilter {
 public:
  // The expression is the table's side of the join, and has a scalar filter type.
  KeyFilter(Expr* expression, PlanState& node)
      : column_{expression, *pg([&] { return index::filter_type(type_of(expression)); }), {0, 1}},
        value_(pg([&] { return ExecInitExpr(expression, &node); })) {}

  // For a ColumnTest of the keys, whose steps go to set().
  std::span<const FilterColumn> columns() const { return {&column_, 1}; }
  void set(const Steps& steps) { sieve_ = steps.sieve; }

  // For the context's scan tuple. It may raise a PostgreSQL error.
  bool keeps(ExprContext* context) const {
    if (sieve_.steps.empty()) return true;
    bool is_null = false;
    MemoryContext previous = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
    const Datum value = ExecEvalExpr(value_, context, &is_null);
    const bool is_kept = !is_null && step_keeps(sieve_.steps[0], sieve_.words.data(),
                                                index::scalar_value(column_.type.kind, value));
    MemoryContextSwitchTo(previous);
    return is_kept;
  }

 private:
  FilterColumn column_;
  ExprState* value_;
  SieveMaker sieve_;  // of one step, or none until the keys are known
};

}  // namespace pgexact::node
