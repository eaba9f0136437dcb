#include "extension/index/am/indexed_values.h"

#include "extension/index/storage/column.h"

extern "C" {
#include <access/tableam.h>
#include <executor/executor.h>
#include <utils/memutils.h>
}

namespace pgexact::index {

IndexedValues::IndexedValues(IndexScanDesc scan)
    : scan_(scan), column_(columns_of(scan->indexRelation).vector), rows_(scan->heapRelation) {
  pg([&] {
    row_memory_ = AllocSetContextCreate(CurrentMemoryContext, "pgexact row", 0, Size{16} * 1024,
                                        ALLOCSET_DEFAULT_MAXSIZE);
    slot_ = table_slot_create(scan->heapRelation, nullptr);
    // Only the vector's expression is run, since the user may have no right to run the others.
    Expr* expression = expression_of(scan->indexRelation, column_);
    if (expression == nullptr) return;
    executor_ = CreateExecutorState();
    expression_ = ExecPrepareExpr(expression, executor_);
    GetPerTupleExprContext(executor_)->ecxt_scantuple = slot_;
  });
}

bool IndexedValues::fetch(ItemPointerData tid) {
  const InContext for_row(row_memory_);
  return rows_.fetch(tid, scan_->xs_snapshot, slot_);
}

NullableDatum IndexedValues::value() {
  constexpr size_t shortest_run = 3;  // that repays keeping the TOAST table open
  const InContext for_row(row_memory_);
  NullableDatum found{};
  pg([&] {
    MemoryContextReset(row_memory_);
    if (executor_ == nullptr) {
      const AttrNumber column = scan_->indexRelation->rd_index->indkey.values[column_];
      found.value = slot_getattr(slot_, column, &found.isnull);
    } else {
      ResetPerTupleExprContext(executor_);
      found.value =
          ExecEvalExprSwitchContext(expression_, GetPerTupleExprContext(executor_), &found.isnull);
    }
  });
  if (!found.isnull && ++run_length_ >= shortest_run) found.value = toast_.fetch(found.value);
  return found;
}

void IndexedValues::end_run() {
  toast_.close();
  run_length_ = 0;
}

void IndexedValues::close() {
  pg([&] {
    if (executor_ != nullptr) FreeExecutorState(executor_);
    ExecDropSingleTupleTableSlot(slot_);
  });
  rows_.close();
}

}  // namespace pgexact::index
