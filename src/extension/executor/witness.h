// Tells whether any row passes a scan node's filters.
//
// Without the index, a query vector or a limit is computed only for such a row. So one must be
// found before the user's code may run for them.
#pragma once

#include "extension/executor/ways.h"

namespace pgexact::node {

bool some_row_passes(ScanContext& scan, Ways& ways, Placement& placement);

}  // namespace pgexact::node
