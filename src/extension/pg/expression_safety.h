// Tells which of a user's expressions may be evaluated earlier, more often, or for other rows than
// the plan without the index would. Any function here may raise a PostgreSQL error.
#pragma once

#include "extension/pg/boundary.h"

namespace pgexact {

// Whether a second copy may be evaluated beside the plan's own. Two copies of a SubPlan share the
// flag that says when to rebuild their hash tables, so one of them would keep a stale table.
bool is_repeatable(Node* expression);

// Whether it is repeatable and calls only leakproof functions, which raise no error for any value.
bool cannot_fail(Node* expression);

// Whether it uses the result of a subquery that runs only when it is first needed.
bool uses_init_plan(const PlannerInfo* root, Node* expression);

// Like contain_volatile_functions(), but also true if a SubPlan in it might call one.
bool may_be_volatile(const PlannerInfo* root, Node* expression);

// Whether the table is a partition or other child in a query that is run again for each outer row,
// and that has a hashed SubPlan. Each child's plan then has such a copy. That is safe while they
// run one after another, but under a Merge Append they take turns.
bool children_share_hashed_subplan(const PlannerInfo* root, const RelOptInfo* rel);

// Whether the executor already has its value, so that evaluating it runs none of the user's code.
bool is_evaluated(const EState* executor, Expr* expression);

// Whether evaluating it now might run such a subquery, whose errors only an abort cleans up after.
bool awaits_subquery(const EState* executor, Node* expression);

// Whether it is a subquery that cannot fail, since it reads a column of the one row that a unique
// key picks.
bool is_sure_value(const PlannerInfo* root, Expr* expression);

Expr* without_relabel(Expr* expression);

}  // namespace pgexact
