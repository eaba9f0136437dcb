// A scan node's lines in EXPLAIN. Either function may raise a PostgreSQL error, so call it outside
// entry() or inside pg().
#pragma once

#include "extension/executor/scan_context.h"

namespace pgexact::node {

void explain_plan(const ScanContext& scan, List* ancestors, ExplainState* out);
void explain_counts(const ScanCounts& counts, ExplainState* out);

}  // namespace pgexact::node
