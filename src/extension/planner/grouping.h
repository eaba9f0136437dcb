// Queries that want only the best rows of each group: by min() or max(), DISTINCT ON, or a window
// with a limit on its row number. Any function here may raise a PostgreSQL error.
#pragma once

#include "extension/planner/nodes.h"

namespace pgexact::node {

// How group columns compare. It holds no pointer, so that it can travel in a plan.
struct Grouping {
  static constexpr size_t most_columns = 8;

  std::array<Oid, most_columns> equalities;
  std::array<Oid, most_columns> collations;
};

struct BestRows {
  enum class Form { aggregate, distinct_on, window };

  Form form;
  List* columns;  // of the groups; NIL only for a window
  Grouping grouping;
  Expr* score;  // that orders each group
  bool descending;
  bool nulls_first;
  Expr* rows;         // how many of each group are wanted
  Aggref* aggregate;  // in that form
};

// Empty unless the query's result is the same when each group has only those rows, and any that tie
// with them.
std::optional<BestRows> best_rows_of(PlannerInfo* root);

// The query's window functions, if they all share one window. Otherwise NIL.
List* functions_of_only_window(PlannerInfo* root);
WindowClause* window_of(const PlannerInfo* root, const WindowFunc* function);
// The rank past which the query's window stops, or null.
Expr* last_rank_of(PlannerInfo* root);

}  // namespace pgexact::node
