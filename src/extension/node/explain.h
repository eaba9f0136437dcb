// A scan node's lines in EXPLAIN. Either function may raise an error.
#pragma once

#include "extension/node/scan_parts.h"

namespace pgexact::node {

void explain_plan(const ScanParts& parts, List* ancestors, ExplainState* out);
void explain_counts(const ScanCounts& counts, ExplainState* out);

}  // namespace pgexact::node
