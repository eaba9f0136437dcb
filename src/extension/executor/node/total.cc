// The node that adds the count of its second child's rows to each row of its first.
#include "extension/executor/node/custom_scan.h"

namespace pgexact::node {
namespace {

struct Total {
  static constexpr const char* name = "Exact Total";
  static void begin(CustomScanState* node, EState* executor, int flags);
  static TupleTableSlot* next_row(CustomScanState* node);
  static void end(CustomScanState* node);
  static void rescan(CustomScanState* node);

  CustomScanState node;
  bool has_counted;
  int64 count;
};

void Total::begin(CustomScanState* node, EState* executor, int flags) {
  for (Plan* child : items<Plan>(as<CustomScan>(node->ss.ps.plan)->custom_plans))
    node->custom_ps = lappend(node->custom_ps, ExecInitNode(child, executor, flags));
}

TupleTableSlot* Total::next_row(CustomScanState* node) {
  auto& state = *as<Total>(node);
  while (!state.has_counted) {
    const TupleTableSlot* counted = ExecProcNode(as<PlanState>(lsecond(node->custom_ps)));
    state.has_counted = TupIsNull(counted);
    state.count += state.has_counted ? 0 : 1;
  }
  TupleTableSlot* given = ExecProcNode(child_of(*node));
  if (TupIsNull(given)) return nullptr;
  TupleTableSlot* row = take_scan_tuple(*node, given);
  row->tts_values[row->tts_nvalid - 1] = Int64GetDatum(state.count);
  row->tts_isnull[row->tts_nvalid - 1] = false;
  return project_scan_tuple(*node);
}

void Total::end(CustomScanState* node) {
  for (PlanState* child : items<PlanState>(node->custom_ps)) ExecEndNode(child);
}

void Total::rescan(CustomScanState* node) {
  as<Total>(node)->has_counted = false;
  as<Total>(node)->count = 0;
  rescan_children(node);
}

}  // namespace

const CustomScanMethods total_methods{Total::name, create_state<Total>};

}  // namespace pgexact::node
