// What the executor states of the scan node and the look-ahead node have in common. It runs outside
// entry(): it may raise a PostgreSQL error, and never throws.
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
    return made;
  }();
  auto* state = as<CustomScanState>(newNode(sizeof(State), T_CustomScanState));
  state->methods = &methods;
  return as<Node>(state);
}

// Rescans a custom node's children, which the executor does only for its built-in nodes.
inline void rescan_children(const CustomScanState* node) {
  for (PlanState* child : items<PlanState>(node->custom_ps)) {
    if (node->ss.ps.chgParam != nullptr) UpdateChangedParamSet(child, node->ss.ps.chgParam);
    if (child->chgParam == nullptr) ExecReScan(child);
  }
}

}  // namespace pgexact::node
