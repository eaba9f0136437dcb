#include "extension/index/am/verifier.h"

extern "C" {
#include <access/tableam.h>
#include <catalog/index.h>
#include <executor/executor.h>
#include <utils/memutils.h>
}

namespace pgexact::index {

Verifier::Verifier(IndexScanDesc scan) : scan_(scan), rows_(scan->heapRelation) {
  pg([&] {
    row_memory_ = AllocSetContextCreate(CurrentMemoryContext, "pgexact row", 0, Size{16} * 1024,
                                        ALLOCSET_DEFAULT_MAXSIZE);
    slot_ = table_slot_create(scan->heapRelation, nullptr);
    if (scan->indexRelation->rd_index->indkey.values[0] != 0) return;
    info_ = BuildIndexInfo(scan->indexRelation);
    executor_ = CreateExecutorState();
    GetPerTupleExprContext(executor_)->ecxt_scantuple = slot_;
  });
}

bool Verifier::distances(ItemPointerData tid, std::span<ScanKeyData> keys, double* out) {
  const InContext for_row(row_memory_);
  if (!rows_.fetch(tid, scan_->xs_snapshot, slot_)) return false;
  return pg([&] {
    MemoryContextReset(row_memory_);
    bool is_null = false;
    Datum value = indexed_value(is_null);
    if (is_null) return false;
    if (in_run_) value = toast_.fetch(value);
    for (ScanKeyData& key : keys) {
      *out++ =
          DatumGetFloat8(FunctionCall2Coll(&key.sk_func, key.sk_collation, value, key.sk_argument));
    }
    return true;
  });
}

Datum Verifier::indexed_value(bool& is_null) {
  if (executor_ == nullptr) {
    return slot_getattr(slot_, scan_->indexRelation->rd_index->indkey.values[0], &is_null);
  }
  Datum value = 0;
  ResetPerTupleExprContext(executor_);
  FormIndexDatum(info_, slot_, executor_, &value, &is_null);
  return value;
}

void Verifier::close() {
  pg([&] {
    if (executor_ != nullptr) FreeExecutorState(executor_);
    ExecDropSingleTupleTableSlot(slot_);
  });
  rows_.close();
}

}  // namespace pgexact::index
