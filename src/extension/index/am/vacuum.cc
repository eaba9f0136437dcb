// The access method's callbacks for VACUUM.
#include "extension/index/am/methods.h"
#include "extension/index/storage/compaction.h"
#include "extension/index/storage/index_reader.h"
#include "extension/index/storage/sweep.h"

extern "C" {
#include <access/table.h>
#include <access/xact.h>
#include <storage/indexfsm.h>
}

namespace pgexact::index {
namespace {

List* to_compact = NIL;  // of this transaction's indexes

// A parallel VACUUM may take no exclusive lock while it is at the indexes, so they are compacted as
// its transaction ends. It still holds its lock on the table then.
void compact_at_commit(XactEvent event, void* /*argument*/) {
  const List* indexes = std::exchange(to_compact, NIL);
  for (int i = 0; event == XACT_EVENT_PRE_COMMIT && i < list_length(indexes); ++i) {
    Relation index = index_open(list_nth_oid(indexes, i), RowExclusiveLock);
    Relation table = table_open(index->rd_index->indrelid, NoLock);
    if (is_readable(index) && compat::vacuum_truncates(table))
      index_entry(index, [&] { compact(index); });
    table_close(table, NoLock);
    index_close(index, RowExclusiveLock);
  }
}

void plan_compaction(Relation index) {
  static bool is_registered = false;
  if (!std::exchange(is_registered, true)) RegisterXactCallback(compact_at_commit, nullptr);
  MemoryContext previous = MemoryContextSwitchTo(TopTransactionContext);
  to_compact = lappend_oid(to_compact, RelationGetRelid(index));
  MemoryContextSwitchTo(previous);
}

}  // namespace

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
  plan_compaction(info->index);
  if (stats == nullptr) return stats;
  IndexFreeSpaceMapVacuum(info->index);
  stats->num_pages = RelationGetNumberOfBlocks(info->index);
  return stats;
}

}  // namespace pgexact::index
