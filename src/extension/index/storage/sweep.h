// Frees the slots and list entries of dead rows, for VACUUM. Rows never move, and inserts reuse
// what is freed.
#pragma once

#include "extension/index/storage/damage.h"

namespace pgexact::index {

// Sets the rows that are left in `stats`, and adds to those removed.
void sweep(IndexVacuumInfo& info, IndexBulkDeleteResult& stats, IndexBulkDeleteCallback is_dead,
           void* state);

}  // namespace pgexact::index
