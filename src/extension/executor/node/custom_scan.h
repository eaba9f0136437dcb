// What the executor's states of our nodes have in common. It runs outside entry(): it may raise a
// PostgreSQL error, and never throws.
#pragma once

#include "extension/planner/nodes.h"

namespace pgexact::node {

// Makes a zeroed State. It starts with a CustomScanState, and has the node's name and the
// executor's callbacks as static members.
template <class State>
Node* create_state(CustomScan* /*plan*/) {
  static constexpr CustomExecMethods methods = [] {
    CustomExecMethods made{};
    made.CustomName = State::name;
    made.BeginCustomScan = State::begin;
    made.ExecCustomScan = State::next_row;
    made.EndCustomScan = State::end;
    made.ReScanCustomScan = State::rescan;
    if constexpr (requires { State::explain; }) made.ExplainCustomScan = State::explain;
    if constexpr (requires { State::pause; }) made.ShutdownCustomScan = State::pause;
    return made;
  }();
  auto* state = as<CustomScanState>(newNode(sizeof(State), T_CustomScanState));
  state->methods = &methods;
  return as<Node>(state);
}

inline PlanState* child_of(const CustomScanState& node) {
  return as<PlanState>(linitial(node.custom_ps));
}

// For a node that passes on its child's rows: starts the child, and returns a slot for stored ones.
inline TupleTableSlot* begin_only_child(CustomScanState& node, int flags) {
  EState* executor = node.ss.ps.state;
  auto* plan = as<Plan>(linitial(as<CustomScan>(node.ss.ps.plan)->custom_plans));
  node.custom_ps = lappend(NIL, ExecInitNode(plan, executor, flags));
  return ExecInitExtraTupleSlot(executor, ExecGetResultType(child_of(node)), &TTSOpsMinimalTuple);
}

// Makes one of those rows the scan tuple, which points into it.
inline TupleTableSlot* take_scan_tuple(CustomScanState& node, TupleTableSlot* row) {
  TupleTableSlot* slot = ExecClearTuple(node.ss.ss_ScanTupleSlot);
  slot_getallattrs(row);
  const int columns = std::min(slot->tts_tupleDescriptor->natts, row->tts_tupleDescriptor->natts);
  std::copy_n(row->tts_values, columns, slot->tts_values);
  std::copy_n(row->tts_isnull, columns, slot->tts_isnull);
  ResetExprContext(node.ss.ps.ps_ExprContext);
  return node.ss.ps.ps_ExprContext->ecxt_scantuple = ExecStoreVirtualTuple(slot);
}

inline TupleTableSlot* project_scan_tuple(CustomScanState& node) {
  return node.ss.ps.ps_ProjInfo != nullptr ? ExecProject(node.ss.ps.ps_ProjInfo)
                                           : node.ss.ss_ScanTupleSlot;
}

// Rescans a custom node's children, which the executor does only for its built-in nodes.
inline void rescan_children(const CustomScanState* node) {
  for (PlanState* child : items<PlanState>(node->custom_ps)) {
    if (node->ss.ps.chgParam != nullptr) UpdateChangedParamSet(child, node->ss.ps.chgParam);
    if (child->chgParam == nullptr) ExecReScan(child);
  }
}

}  // namespace pgexact::node
