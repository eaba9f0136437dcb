// The access method's callbacks for a plain index scan.
//
// Rows leave in their final order, so the executor's reorder queue is never used: it would lose
// their ctid and ignore work_mem.
#include "extension/index/am/methods.h"
#include "extension/index/am/ordered_scan.h"

extern "C" {
#include <pgstat.h>
#include <utils/memutils.h>
#include <utils/snapmgr.h>
}

namespace pgexact::index {
namespace {

// Lives in `memory`, whose deletion destroys it: at the scan's end, or in an abort.
struct ScanState {
  MemoryContext memory;
  MemoryContext search_memory;
  std::optional<IndexedValues> values{};
  std::optional<OrderedScan> search{};
};

ScanState& state_of(IndexScanDesc scan) { return *static_cast<ScanState*>(scan->opaque); }

void start_search(IndexScanDesc scan, ScanState& state) {
  // Freed slots are reused at once, which is safe only under an MVCC snapshot.
  if (!IsMVCCSnapshot(scan->xs_snapshot) || scan->xs_want_itup) {
    throw SqlError{ERRCODE_FEATURE_NOT_SUPPORTED,
                   "an exact index cannot serve an index-only scan or a non-MVCC snapshot"};
  }
  pg([&] { pgstat_count_index_scan(scan->indexRelation); });
  compat::count_index_search(scan);
  if (!state.values) {
    const InContext for_scan(state.memory);
    state.values.emplace(scan);
  }
  state.search.emplace(scan, *state.values);
}

}  // namespace

IndexScanDesc begin_scan(Relation index, int keys, int order_keys) {
  IndexScanDesc scan = RelationGetIndexScan(index, keys, order_keys);
  MemoryContext memory =
      AllocSetContextCreate(CurrentMemoryContext, "pgexact scan", 0, 8192, 65536);
  MemoryContext search_memory = AllocSetContextCreate(memory, "pgexact search", 0, 8192, 1048576);
  scan->opaque = entry([&] { return make_in<ScanState>(memory, memory, search_memory); });
  return scan;
}

void rescan(IndexScanDesc scan, ScanKey /*keys*/, int /*key_count*/, ScanKey order_keys,
            int /*order_count*/) {
  state_of(scan).search.reset();
  MemoryContextReset(state_of(scan).search_memory);
  if (order_keys != nullptr) std::copy_n(order_keys, scan->numberOfOrderBys, scan->orderByData);
}

bool get_tuple(IndexScanDesc scan, ScanDirection /*direction*/) {
  return index_entry(scan->indexRelation, [&] {
    ScanState& state = state_of(scan);
    const InContext for_search(state.search_memory);
    if (!state.search) start_search(scan, state);
    const std::optional<ItemPointerData> tid = state.search->next();
    if (tid) scan->xs_heaptid = *tid;
    scan->xs_recheck = scan->xs_recheckorderby = false;
    return tid.has_value();
  });
}

void end_scan(IndexScanDesc scan) {
  ScanState& state = state_of(scan);
  if (state.values) entry([&] { state.values->close(); });
  MemoryContextDelete(state.memory);
}

}  // namespace pgexact::index
