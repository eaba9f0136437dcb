// The plan nodes: a scan over an exact index, and a look-ahead that lets it batch a join's queries.
// docs/scan-node.md describes them. PostgreSQL calls these functions, so none of them throws.
#pragma once

#include "extension/pg/boundary.h"

extern "C" {
#include <catalog/pg_type.h>
#include <executor/executor.h>
#include <nodes/extensible.h>
#include <nodes/makefuncs.h>
}

namespace pgexact::node {

// Sets the planner's hooks.
void install();

// scan_paths.cc
void add_scan_paths(PlannerInfo* root, RelOptInfo* rel, const RangeTblEntry* table);

// scan_plan.cc
extern const CustomPathMethods scan_path_methods;

// scan_state.cc
extern const CustomScanMethods scan_plan_methods;

// lookahead_paths.cc
void add_lookaheads(PlannerInfo* root, const RelOptInfo* join);

// lookahead.cc
extern const CustomScanMethods lookahead_plan_methods;

// Casts a node to the type that its tag, or its place, says it has.
template <class T>
T* as(const void* node) {
  return static_cast<T*>(const_cast<void*>(node));
}

// A table's ctid column.
inline Expr* tid_of(Index table) {
  return as<Expr>(
      makeVar(static_cast<int>(table), SelfItemPointerAttributeNumber, TIDOID, -1, InvalidOid, 0));
}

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

// The executor does this itself only for the children of its own nodes.
inline void rescan_children(const CustomScanState* node) {
  for (PlanState* child : items<PlanState>(node->custom_ps)) {
    if (node->ss.ps.chgParam != nullptr) UpdateChangedParamSet(child, node->ss.ps.chgParam);
    if (child->chgParam == nullptr) ExecReScan(child);
  }
}

}  // namespace pgexact::node
