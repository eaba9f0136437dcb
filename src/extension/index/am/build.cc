#include "extension/index/am/methods.h"
#include "extension/index/storage/column.h"
#include "extension/index/storage/row_writer.h"
#include "extension/pg/toast_reader.h"

extern "C" {
#include <access/tableam.h>
#include <access/xloginsert.h>
#include <commands/progress.h>
#include <nodes/execnodes.h>
#include <utils/backend_progress.h>
}

namespace pgexact::index {
namespace {

enum Phase : int64 { quantising = PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE + 1, logging };

void write_metapage(Relation index, ForkNumber fork) {
  const format::Meta meta = initial_meta(index);
  const Locked locked(
      pg([&] { return ReadBufferExtended(index, fork, P_NEW, RBM_NORMAL, nullptr); }),
      format::meta_block, BUFFER_LOCK_EXCLUSIVE);
  clear_page(BufferGetPage(locked.buffer()));
  locked.page().initialise(format::Kind::meta);
  locked.page().meta_body().meta = meta;
  pg([&] {
    START_CRIT_SECTION();  // NOLINT(clang-diagnostic-deprecated-volatile)
    MarkBufferDirty(locked.buffer());
    if (fork == INIT_FORKNUM) log_newpage_buffer(locked.buffer(), true);
    END_CRIT_SECTION();  // NOLINT(clang-diagnostic-deprecated-volatile)
  });
  locked.release();
}

struct Build {
  IndexInfo* info;
  RowWriter writer;
  OwnedContext row_memory{};
  ToastReader toast{};
  int64 rows = 0;

  void add(const ItemPointerData& tid, Datum value, bool is_null, bool alive) {
    row_memory.reset();
    const InContext for_row(row_memory.get());
    try {
      writer.add(tid, is_null ? std::nullopt : std::optional(toast.fetch(value)), alive);
    } catch (const SqlError& error) {
      // A bad vector that was deleted must not fail the build. Snapshots that still see it are
      // kept off the index, as they are for a broken HOT chain.
      const int kind = ERRCODE_TO_CATEGORY(error.sqlstate);
      if (alive || (kind != ERRCODE_DATA_EXCEPTION && kind != ERRCODE_PROGRAM_LIMIT_EXCEEDED))
        throw;
      info->ii_BrokenHotChain = true;
      return;
    }
    pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_DONE, ++rows);
  }
};

void add_row(Relation index, ItemPointer tid, Datum* values, bool* nulls, bool alive, void* build) {
  index_entry(index, [&] { static_cast<Build*>(build)->add(*tid, values[0], nulls[0], alive); });
}

}  // namespace

IndexBuildResult* build(Relation table, Relation index, IndexInfo* info) {
  return index_entry(index, [&] {
    if (pg([&] { return RelationGetNumberOfBlocks(index); }) != 0) {
      throw SqlError{ERRCODE_INTERNAL_ERROR, "index already contains data"};
    }
    write_metapage(index, MAIN_FORKNUM);
    BufferAccessStrategy ring = pg([] { return GetAccessStrategy(BAS_BULKWRITE); });
    Build state{info, RowWriter(index, table, ring)};
    auto* result = allocate<IndexBuildResult>(1);
    pgstat_progress_update_param(PROGRESS_CREATEIDX_SUBPHASE, quantising);
    result->heap_tuples = pg([&] {
      return table_index_build_scan(table, index, info, true, true, add_row, &state, nullptr);
    });
    result->index_tuples = static_cast<double>(state.rows);
    state.toast.close();
    pgstat_progress_update_param(PROGRESS_CREATEIDX_SUBPHASE, logging);
    pg([&] {
      FreeAccessStrategy(ring);
      if (RelationNeedsWAL(index)) {
        log_newpage_range(index, MAIN_FORKNUM, 0, RelationGetNumberOfBlocks(index), true);
      }
    });
    return result;
  });
}

void build_empty(Relation index) {
  index_entry(index, [&] { write_metapage(index, INIT_FORKNUM); });
}

char* build_phase_name(int64 phase) {
  if (phase == PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE) return const_cast<char*>("initializing");
  if (phase == quantising) return const_cast<char*>("quantizing rows");
  return phase == logging ? const_cast<char*>("writing WAL") : nullptr;
}

}  // namespace pgexact::index
