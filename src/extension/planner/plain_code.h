// Tells which expressions run none of the user's code. An error in one of them can be caught, with
// no abort. It may raise a PostgreSQL error.
#pragma once

#include "extension/planner/nodes.h"

namespace pgexact::node {

bool is_plain_code(Expr* expression);

}  // namespace pgexact::node
