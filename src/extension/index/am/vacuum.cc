// The access method's callbacks for VACUUM.
#include "extension/index/am/methods.h"
#include "extension/index/storage/sweep.h"

extern "C" {
#include <storage/indexfsm.h>
}

namespace pgexact::index {

IndexBulkDeleteResult* bulk_delete(IndexVacuumInfo* info, IndexBulkDeleteResult* stats,
                                   IndexBulkDeleteCallback is_dead, void* state) {
  return index_entry(info->index, [&] {
    if (stats == nullptr) stats = new (allocate<IndexBulkDeleteResult>(1)) IndexBulkDeleteResult{};
    sweep(*info, *stats, is_dead, state);
    return stats;
  });
}

IndexBulkDeleteResult* vacuum_cleanup(IndexVacuumInfo* info, IndexBulkDeleteResult* stats) {
  if (info->analyze_only) return stats;
  index_entry(info->index, [&] { mark_empty_zones(*info); });
  if (stats == nullptr) return stats;
  IndexFreeSpaceMapVacuum(info->index);
  stats->num_pages = RelationGetNumberOfBlocks(info->index);
  return stats;
}

}  // namespace pgexact::index
