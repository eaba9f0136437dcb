// Frees the slots and list entries of dead rows, for VACUUM. It moves no row, and inserts reuse
// what is freed. It may run beside searches and inserts, but not beside another sweep of the same
// index. It may throw DamagedPage.
#pragma once

#include "extension/index/storage/damage.h"

namespace pgexact::index {

// Sets the count of remaining rows in `stats`, and adds to its count of removed ones.
void sweep(IndexVacuumInfo& info, IndexBulkDeleteResult& stats, IndexBulkDeleteCallback is_dead,
           void* state);

}  // namespace pgexact::index
