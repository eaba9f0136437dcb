#include "extension/executor/parallel_rows.h"

namespace pgexact::node {

// Workers stop at the bound of a plan's first run, even after a rescan. So a higher bound takes a
// new state of the plan.
void ParallelRows::begin(size_t bound) {
  EState* executor = node_.ss.ps.state;
  const InContext lasting(executor->es_query_cxt);
  const size_t most_rows = bound > 0 ? bound : SIZE_MAX;
  pg([&] {
    if (most_rows <= most_rows_) return ExecReScan(state_);
    if (state_ != nullptr) {
      node_.custom_ps = list_delete_ptr(node_.custom_ps, state_);
      ExecShutdownNode(state_);
      ExecEndNode(state_);
    }
    state_ = ExecInitNode(plan_, executor, flags_);
    node_.custom_ps = lappend(node_.custom_ps, state_);
    ExecSetTupleBound(bound > 0 ? static_cast<int64>(bound) : -1, state_);
    most_rows_ = most_rows;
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
