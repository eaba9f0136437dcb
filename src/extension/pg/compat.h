// The differences between PostgreSQL's versions: only this file and plan_compat.h test
// PG_VERSION_NUM. Include base.h, which includes this. Any of these functions may raise a
// PostgreSQL error.
#pragma once

#if PG_VERSION_NUM < 150001
#error "pgexact needs PostgreSQL 15.1 or later"
#endif

#if PG_VERSION_NUM >= 190000
#error "pgexact has been tested with PostgreSQL 15 to 18 only: use a pgexact made for this server"
#endif

#if PG_VERSION_NUM >= 170000
#define PGEXACT_HAS_READ_STREAMS
#endif

extern "C" {
#include <access/genam.h>
#include <access/relscan.h>
#include <access/toast_internals.h>
#include <catalog/pg_proc.h>
#include <commands/explain.h>
#include <commands/vacuum.h>
#include <common/jsonapi.h>
#include <mb/pg_wchar.h>
#include <nodes/nodeFuncs.h>
#include <nodes/pathnodes.h>
#include <nodes/tidbitmap.h>
#include <optimizer/paths.h>
#include <pgstat.h>
#include <storage/bufmgr.h>
#include <storage/smgr.h>
#include <utils/acl.h>
#include <utils/guc.h>
#include <utils/rel.h>
#include <utils/snapmgr.h>
#include <utils/wait_event.h>
#if PG_VERSION_NUM >= 160000
#include <varatt.h>
#endif
#if PG_VERSION_NUM >= 180000
#include <commands/explain_format.h>
#include <commands/explain_state.h>
#endif
}

namespace pgexact::compat {

// A number below MaxBackends that no other live process has.
inline size_t backend_number() {
#if PG_VERSION_NUM >= 170000
  return static_cast<size_t>(MyProcNumber);
#else
  return static_cast<size_t>(MyBackendId - 1);
#endif
}

inline uint32 worker_wait_event() {
#if PG_VERSION_NUM >= 170000
  static uint32 event = 0;
  if (event == 0) event = WaitEventExtensionNew("PgexactWorker");
  return event;
#else
  return PG_WAIT_EXTENSION;
#endif
}

// Begins a scan with one key. Fills in `snapshot`, which must outlive the scan.
inline IndexScanDesc begin_toast_scan(Relation table, Relation index, Snapshot snapshot) {
#if PG_VERSION_NUM >= 180000
  *snapshot = *get_toast_snapshot();
  return index_beginscan(table, index, snapshot, nullptr, 1, 0);
#else
  init_toast_snapshot(snapshot);
  return index_beginscan(table, index, snapshot, 1, 0);
#endif
}

inline IndexScanDesc begin_bitmap_scan(Relation index, Snapshot snapshot, int keys) {
#if PG_VERSION_NUM >= 180000
  return index_beginscan_bitmap(index, snapshot, nullptr, keys);
#else
  return index_beginscan_bitmap(index, snapshot, keys);
#endif
}

// A plain scan of the node's index, which counts as the node's in EXPLAIN.
inline IndexScanDesc begin_index_scan(Relation table, BitmapIndexScanState& node) {
  return index_beginscan(table, node.biss_RelationDesc, node.ss.ps.state->es_snapshot,
#if PG_VERSION_NUM >= 180000
                         &node.biss_Instrument,
#endif
                         node.biss_NumScanKeys, 0);
}

// Calls use(block, positions, count) for each block in order. The count is negative if the bitmap
// knows only the block.
template <class Use>
void for_each_block(TIDBitmap* bitmap, Use&& use) {
#if PG_VERSION_NUM >= 180000
  TBMPrivateIterator* iterator = tbm_begin_private_iterate(bitmap);
  OffsetNumber positions[TBM_MAX_TUPLES_PER_PAGE];
  for (TBMIterateResult page; tbm_private_iterate(iterator, &page);) {
    use(page.blockno, positions,
        page.lossy ? -1 : tbm_extract_page_tuple(&page, positions, lengthof(positions)));
  }
  tbm_end_private_iterate(iterator);
#else
  TBMIterator* iterator = tbm_begin_iterate(bitmap);
  while (const TBMIterateResult* page = tbm_iterate(iterator))
    use(page->blockno, page->offsets, page->ntuples);
  tbm_end_iterate(iterator);
#endif
}

inline void count_index_search([[maybe_unused]] IndexScanDesc scan) {
#if PG_VERSION_NUM >= 180000
  if (scan->instrument != nullptr) ++scan->instrument->nsearches;
#endif
}

inline PgStat_Counter& hot_updates(PgStat_TableStatus& pending) {
#if PG_VERSION_NUM >= 160000
  return pending.counts.tuples_hot_updated;
#else
  return pending.t_counts.t_tuples_hot_updated;
#endif
}

// What PostgreSQL's tree walkers and mutators take: before version 16, a function of no prototype.
template <class Result>
auto callback(Result (*function)(Node*, void*)) {
#if PG_VERSION_NUM >= 160000
  return function;
#else
  return reinterpret_cast<Result (*)()>(reinterpret_cast<void (*)()>(function));
#endif
}

// Sets a safe search_path, as maintenance commands do from version 17.
inline void restrict_search_path() {
#if PG_VERSION_NUM >= 170000
  RestrictSearchPath();
#endif
}

inline void vacuum_delay() {
#if PG_VERSION_NUM >= 180000
  vacuum_delay_point(false);
#else
  vacuum_delay_point();
#endif
}

inline bool owns_relation(Oid relation) {
#if PG_VERSION_NUM >= 160000
  return object_ownercheck(RelationRelationId, relation, GetUserId());
#else
  return pg_class_ownercheck(relation, GetUserId());
#endif
}

inline bool may_call(Oid function) {
#if PG_VERSION_NUM >= 160000
  return object_aclcheck(ProcedureRelationId, function, GetUserId(), ACL_EXECUTE) == ACLCHECK_OK;
#else
  return pg_proc_aclcheck(function, GetUserId(), ACL_EXECUTE) == ACLCHECK_OK;
#endif
}

inline Oid file_number(Relation relation) {
#if PG_VERSION_NUM >= 160000
  return relation->rd_locator.relNumber;
#else
  return relation->rd_node.relNode;
#endif
}

inline void add_zero_blocks(Relation relation, BlockNumber end, BlockNumber count) {
#if PG_VERSION_NUM >= 160000
  smgrzeroextend(RelationGetSmgr(relation), MAIN_FORKNUM, end, static_cast<int>(count), false);
#else
  PGAlignedBlock zeros{};
  for (BlockNumber block = end; block < end + count; ++block)
    smgrextend(RelationGetSmgr(relation), MAIN_FORKNUM, block, zeros.data, false);
#endif
}

// Pins the buffer if it holds that block.
inline bool pin_if_holds(Relation relation, BlockNumber block, Buffer buffer) {
#if PG_VERSION_NUM >= 160000
  return ReadRecentBuffer(relation->rd_locator, MAIN_FORKNUM, block, buffer);
#else
  return ReadRecentBuffer(relation->rd_node, MAIN_FORKNUM, block, buffer);
#endif
}

// Whether old_snapshot_threshold, which version 17 removed, lets VACUUM remove visible rows.
inline bool snapshots_expire() {
#if PG_VERSION_NUM >= 170000
  return false;
#else
  return OldSnapshotThresholdActive();
#endif
}

// Raises 72000 if the snapshot has expired and the page has changed since it was taken.
inline void check_snapshot_age([[maybe_unused]] Snapshot snapshot,
                               [[maybe_unused]] Relation relation, [[maybe_unused]] Buffer page) {
#if PG_VERSION_NUM < 170000
  TestForOldSnapshot(snapshot, relation, BufferGetPage(page));
#endif
}

// Calls `use` with the path of the main fork's first file, relative to the data directory.
template <class Use>
void with_file_path(Relation relation, Use&& use) {
#if PG_VERSION_NUM >= 180000
  use(relpathperm(relation->rd_locator, MAIN_FORKNUM).str);
#elif PG_VERSION_NUM >= 160000
  use(relpathperm(relation->rd_locator, MAIN_FORKNUM));
#else
  use(relpathperm(relation->rd_node, MAIN_FORKNUM));
#endif
}

// It gives strings without their escapes.
inline JsonLexContext* json_lexer(char* text) {
#if PG_VERSION_NUM >= 170000
  return makeJsonLexContextCstringLen(nullptr, text, strlen(text), GetDatabaseEncoding(), true);
#else
  return makeJsonLexContextCstringLen(text, static_cast<int>(strlen(text)), GetDatabaseEncoding(),
                                      true);
#endif
}

}  // namespace pgexact::compat
