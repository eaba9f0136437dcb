// The access method's callbacks for building an index, alone or with parallel workers.
#include <atomic>

#include "extension/index/am/methods.h"
#include "extension/index/storage/bulk_builder.h"
#include "extension/pg/parallel.h"
#include "extension/pg/toast_reader.h"

extern "C" {
#include <access/table.h>
#include <access/tableam.h>
#include <catalog/index.h>
#include <commands/progress.h>
#include <nodes/execnodes.h>
#include <optimizer/optimizer.h>
#include <utils/backend_progress.h>
}

namespace pgexact::index {
namespace {

constexpr int64 quantising_phase = PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE + 1;

// A build reads the table once for each length of vector, so that each length's rows lie together.
// The first round takes the first length that it meets and the NULLs, and the later rounds take the
// others in rising order.
struct Round {
  size_t first_dims = 0;  // 0 in the first round
  size_t dims = 0;
  int64 index_rows = 0;  // of earlier rounds
};

// What the processes of one round share.
struct BuildTotals {
  Oid table;
  Oid index;
  bool is_concurrent;
  size_t first_dims;
  std::atomic<size_t> dims;
  std::atomic<int64> index_rows;
  std::atomic<size_t> next_dims = SIZE_MAX;
  std::atomic<int64> table_rows = 0;
  std::atomic<bool> hides_old_rows = false;
  LWLock filling{};
};

// The memory must outlive an error, since the abort releases the lock.
BuildTotals* begin_totals(void* memory, Relation index, const IndexInfo* info, const Round& round) {
  auto* totals = new (memory) BuildTotals{index->rd_index->indrelid,
                                          RelationGetRelid(index),
                                          info->ii_Concurrent,
                                          round.first_dims,
                                          round.dims,
                                          round.index_rows};
  LWLockInitialize(&totals->filling, LWTRANCHE_BUFFER_CONTENT);
  return totals;
}

// One process's part of a build.
class BuildShare {
 public:
  BuildShare(Relation table, Relation index, IndexInfo* info, BuildTotals& totals)
      : table_(table),
        index_(index),
        info_(info),
        totals_(totals),
        builder_(index, totals.filling) {}

  // Reads the whole table if `shared` is null.
  void run(ParallelTableScanDesc shared) {
    const auto on_row = [](Relation index, ItemPointer tid, Datum* values, bool* nulls, bool alive,
                           void* self) {
      index_entry(index, [&] { static_cast<BuildShare*>(self)->add(*tid, values, nulls, alive); });
    };
    totals_.table_rows += static_cast<int64>(pg([&] {
      return table_index_build_scan(table_, index_, info_, true, !IsParallelWorker(), on_row, this,
                                    shared ? table_beginscan_parallel(table_, shared) : nullptr);
    }));
    toast_.close();
    builder_.flush();
    totals_.index_rows += rows_;
    if (info_->ii_BrokenHotChain) totals_.hides_old_rows = true;
  }

 private:
  // Notes the length of a row that a later round must take.
  bool is_of_this_round(const std::optional<Datum>& vector) {
    const bool is_first = totals_.first_dims == 0;
    if (!vector) return is_first;
    const size_t dims =
        unchecked_vectors(*vector, columns_.format, columns_.codec.metric).shape.dims;
    size_t own = totals_.dims;
    if ((own == 0 && totals_.dims.compare_exchange_strong(own, dims)) || dims == own) return true;
    if (!is_first && (dims < own || dims == totals_.first_dims)) return false;
    size_t next = totals_.next_dims;
    while (dims < next && !totals_.next_dims.compare_exchange_weak(next, dims)) continue;
    return false;
  }

  void add(const ItemPointerData& tid, const Datum* values, const bool* nulls, bool alive) {
    row_memory_.reset();
    const InContext for_row(row_memory_.get());
    try {
      IndexedRow row = columns_.row_of(values, nulls);
      if (row.vector) {
        const Datum fetched = toast_.fetch(*row.vector);
        row.vector = pg([&] { return PointerGetDatum(PG_DETOAST_DATUM(fetched)); });
      }
      if (!is_of_this_round(row.vector)) return;
      builder_.add(tid, row);
    } catch (const SqlError& error) {
      // A bad vector that was deleted must not fail the build. Snapshots that still see it are
      // kept off the index, as they are for a broken HOT chain.
      const int kind = ERRCODE_TO_CATEGORY(error.sqlstate);
      if (alive || (kind != ERRCODE_DATA_EXCEPTION && kind != ERRCODE_PROGRAM_LIMIT_EXCEEDED))
        throw;
      info_->ii_BrokenHotChain = true;
      return;
    }
    if (++rows_ == 256) totals_.index_rows += std::exchange(rows_, 0);
    pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_DONE, totals_.index_rows + rows_);
  }

  Relation table_;
  Relation index_;
  IndexInfo* info_;
  BuildTotals& totals_;
  Columns columns_ = columns_of(index_);
  BulkBuilder builder_;
  OwnedContext row_memory_;
  ToastReader toast_;
  int64 rows_ = 0;  // that the totals do not count yet
};

// The planner's own number goes by the table's size without its TOAST table, and by memory that
// this build does not need. So it only says whether there should be any.
int workers_for(Relation table, Relation index) {
  if (plan_create_index_workers(RelationGetRelid(table), RelationGetRelid(index)) == 0) return 0;
  return std::min(RelationGetParallelWorkers(table, INT_MAX), max_parallel_maintenance_workers);
}

// Makes `round` the next one, whose length is SIZE_MAX if none is needed.
IndexBuildResult* end_round(const BuildTotals& totals, IndexInfo* info, Round& round) {
  round = {round.first_dims != 0 ? round.first_dims : totals.dims.load(), totals.next_dims,
           totals.index_rows};
  if (totals.hides_old_rows) info->ii_BrokenHotChain = true;
  return new (allocate<IndexBuildResult>(1)) IndexBuildResult{
      static_cast<double>(totals.table_rows), static_cast<double>(totals.index_rows)};
}

// The table's scan follows the totals.
ParallelTableScanDesc scan_after(BuildTotals* totals) {
  return reinterpret_cast<ParallelTableScanDesc>(totals + 1);
}

IndexBuildResult* build_with(int count, Relation table, Relation index, IndexInfo* info,
                             Round& round) {
  Snapshot snapshot = SnapshotAny;
  if (info->ii_Concurrent) snapshot = pg([] { return RegisterSnapshot(GetTransactionSnapshot()); });
  ParallelWorkers workers(
      "pgexact_build_main", count,
      sizeof(BuildTotals) + pg([&] { return table_parallelscan_estimate(table, snapshot); }));
  BuildTotals* totals = begin_totals(workers.shared().data(), index, info, round);
  pg([&] { table_parallelscan_initialize(table, scan_after(totals), snapshot); });
  const size_t launched = workers.launch();
  pg([&] {
    ereport(DEBUG1, errmsg("building index \"%s\" with %zu parallel workers",
                           RelationGetRelationName(index), launched));
  });
  BuildShare(table, index, info, *totals).run(scan_after(totals));
  workers.finish();
  IndexBuildResult* result = end_round(*totals, info, round);
  workers.close();
  if (info->ii_Concurrent) pg([&] { UnregisterSnapshot(snapshot); });
  return result;
}

void build_in_worker(std::span<std::byte> shared) {
  auto* totals = reinterpret_cast<BuildTotals*>(shared.data());
  // The locks that the leader holds.
  const LOCKMODE table_lock = totals->is_concurrent ? ShareUpdateExclusiveLock : ShareLock;
  const LOCKMODE index_lock = totals->is_concurrent ? RowExclusiveLock : AccessExclusiveLock;
  Relation table = table_open(totals->table, table_lock);
  Relation index = index_open(totals->index, index_lock);
  IndexInfo* info = BuildIndexInfo(index);
  info->ii_Concurrent = totals->is_concurrent;
  index_entry(index, [&] { BuildShare(table, index, info, *totals).run(scan_after(totals)); });
  index_close(index, index_lock);
  table_close(table, table_lock);
}

}  // namespace

extern "C" PGDLLEXPORT void pgexact_build_main(dsm_segment* /*segment*/, shm_toc* contents) {
  run_parallel_share(contents, build_in_worker);
}

IndexBuildResult* build(Relation table, Relation index, IndexInfo* info) {
  return index_entry(index, [&] {
    write_metapage(index, MAIN_FORKNUM);
    pgstat_progress_update_param(PROGRESS_CREATEIDX_SUBPHASE, quantising_phase);
    const int workers = pg([&] { return workers_for(table, index); });
    IndexBuildResult* result = nullptr;
    for (Round round; round.dims != SIZE_MAX;) {
      if (workers > 0) {
        result = build_with(workers, table, index, info, round);
      } else {
        BuildTotals* totals = begin_totals(allocate<BuildTotals>(1), index, info, round);
        BuildShare(table, index, info, *totals).run(nullptr);
        result = end_round(*totals, info, round);
      }
    }
    return result;
  });
}

void build_empty(Relation index) {
  index_entry(index, [&] { write_metapage(index, INIT_FORKNUM); });
}

char* build_phase_name(int64 phase) {
  if (phase == PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE) return const_cast<char*>("initializing");
  return phase == quantising_phase ? const_cast<char*>("quantizing rows") : nullptr;
}

}  // namespace pgexact::index
