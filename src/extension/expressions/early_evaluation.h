// Says what may be evaluated earlier, more often, or for other rows than the plan without the index
// would, with no effect and no new error. Each function answers no where it cannot prove a yes, and
// may raise a PostgreSQL error.
#pragma once

#include "extension/expressions/score.h"

namespace pgexact {

// Whether a second copy may be evaluated beside the plan's own. Two copies of a SubPlan share the
// flag that says when to rebuild their hash tables, so one of them would keep a stale table.
bool is_repeatable(const void* expression);

// Whether it is repeatable and calls only leakproof functions, which raise no error for any value.
bool cannot_fail(const void* expression);

// Whether it runs none of the user's code, so that an error in it can be caught with no abort.
bool is_plain_code(const void* expression);

// Whether that holds for a score, so that its error can wait until a join has kept the row. The
// arguments of its call `own_call` are computed apart, unless that call is guarded.
bool can_defer_errors(const Score& score, size_t own_call);

// Whether it is a subquery that cannot fail, since it reads a column of the one row that a unique
// key picks.
bool is_sure_value(const PlannerInfo* root, Expr* expression);

// Like contain_volatile_functions(), but also true if a SubPlan in it might call one.
bool may_be_volatile(const PlannerInfo* root, const void* expression);

// The query without the partitions that planning has added to its range table. They have no
// expressions of their own, and walking them for each partition would take quadratic time.
Node* own_query(const PlannerInfo* root);

// Whether the statement could tell that rows were read early, or past its LIMIT.
bool has_effects(const PlannerInfo* root);

// Whether this path raises no error for any row, so that it does no harm to read too many.
bool may_read_ahead(const PlannerInfo* root, const Path* rows);

// Whether all the rows of a join's side may be read once more, beside the join's own reading.
bool may_read_again(const PlannerInfo* root, const RelOptInfo* rel);

// Whether the query's tables may be scanned and joined a second time, with the same rows.
bool may_run_twice(const PlannerInfo* root);

// Whether the table is a partition or other child in a query that is run again for each outer row,
// and that has a hashed SubPlan. Each child's plan then has a copy of it. That is safe while they
// run one after another, but under a Merge Append they take turns.
bool children_share_hashed_subplan(const PlannerInfo* root, const RelOptInfo* rel);

// Whether the executor already has its value, so that evaluating it runs none of the user's code.
bool is_evaluated(const EState* executor, Expr* expression);

// Whether evaluating it now might start a subquery, whose errors only an abort cleans up after.
bool awaits_subquery(const EState* executor, const void* expression);

}  // namespace pgexact
