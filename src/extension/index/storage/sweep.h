// Frees the slots and list entries of dead rows, for VACUUM. It moves no row, and inserts reuse
// what is freed. It locks only pages, so it may run beside searches and inserts, on a standby too,
// but not beside another sweep of the same index. It may throw DamagedPage.
#pragma once

#include "extension/index/storage/damage.h"

namespace pgexact::index {

// Sets the count of remaining rows in `stats`, and adds to its count of removed ones.
void sweep(IndexVacuumInfo& info, IndexBulkDeleteResult& stats, IndexBulkDeleteCallback is_dead,
           void* state);

// Marks the zones that hold no row, so that searches pass over them.
void mark_empty_zones(const IndexVacuumInfo& info);

}  // namespace pgexact::index
