#include "extension/executor/parallel_rows.h"

namespace pgexact::node {

void ParallelRows::begin(size_t bound) {
  EState* executor = node_.ss.ps.state;
  const InContext lasting(executor->es_query_cxt);
  pg([&] {
    const bool is_new = state_ == nullptr;
    if (is_new) {
      state_ = ExecInitNode(plan_, executor, flags_);
      node_.custom_ps = lappend(node_.custom_ps, state_);
    }
    ExecSetTupleBound(bound > 0 ? static_cast<int64>(bound) : -1, state_);
    if (!is_new) ExecReScan(state_);
  });
}

std::optional<index::Hit> ParallelRows::next() {
  const InContext lasting(node_.ss.ps.state->es_query_cxt);
  return pg([&]() -> std::optional<index::Hit> {
    TupleTableSlot* row = ExecProcNode(state_);
    if (TupIsNull(row)) return {};
    slot_getsomeattrs(row, 2);
    return index::Hit{*as<ItemPointerData>(DatumGetPointer(row->tts_values[0])),
                      {row->tts_values[1], row->tts_isnull[1]}};
  });
}

}  // namespace pgexact::node
