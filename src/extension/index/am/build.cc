// The access method's callbacks for building an index.
#include "extension/index/am/methods.h"
#include "extension/index/storage/writers.h"
#include "extension/pg/toast_reader.h"

extern "C" {
#include <access/tableam.h>
#include <commands/progress.h>
#include <nodes/execnodes.h>
#include <utils/backend_progress.h>
}

namespace pgexact::index {
namespace {

enum Phase : int64 { quantising = PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE + 1, logging };

struct Build {
  IndexInfo* info;
  Columns columns;
  BulkBuilder builder;
  OwnedContext row_memory{};
  ToastReader toast{};
  int64 rows = 0;

  void add(const ItemPointerData& tid, const Datum* values, const bool* nulls, bool alive) {
    row_memory.reset();
    const InContext for_row(row_memory.get());
    try {
      IndexedRow row = columns.row_of(values, nulls);
      if (row.vector) row.vector = toast.fetch(*row.vector);
      builder.add(tid, row, alive ? Liveness::alive : Liveness::dead);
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
  index_entry(index, [&] { static_cast<Build*>(build)->add(*tid, values, nulls, alive); });
}

}  // namespace

IndexBuildResult* build(Relation table, Relation index, IndexInfo* info) {
  return index_entry(index, [&] {
    Build state{info, columns_of(index), BulkBuilder(index, table)};
    auto* result = allocate<IndexBuildResult>(1);
    pgstat_progress_update_param(PROGRESS_CREATEIDX_SUBPHASE, quantising);
    result->heap_tuples = pg([&] {
      return table_index_build_scan(table, index, info, true, true, add_row, &state, nullptr);
    });
    result->index_tuples = static_cast<double>(state.rows);
    state.toast.close();
    pgstat_progress_update_param(PROGRESS_CREATEIDX_SUBPHASE, logging);
    state.builder.finish();
    return result;
  });
}

void build_empty(Relation index) {
  index_entry(index, [&] { BulkBuilder::write_init_fork(index); });
}

char* build_phase_name(int64 phase) {
  if (phase == PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE) return const_cast<char*>("initializing");
  if (phase == quantising) return const_cast<char*>("quantizing rows");
  return phase == logging ? const_cast<char*>("writing WAL") : nullptr;
}

}  // namespace pgexact::index
