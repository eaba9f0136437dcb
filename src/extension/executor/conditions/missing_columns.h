// For EXPLAIN: which filter columns would let a pass test a condition.
#pragma once

#include "extension/pg/query_headers.h"

namespace pgexact::node {

// Their expressions; NIL if none would. A plain column is preferred, since it serves more queries.
List* missing_columns(Expr* condition, PlanState& node);

}  // namespace pgexact::node
