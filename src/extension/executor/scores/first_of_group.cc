// The node that returns the first row of each group, from a child that is in the order of a score.
//
// As min() or max(), it passes over a row whose score is NULL, unless the group has no other. Where
// such rows come first, so must such groups. It then holds its output back until each group that
// began with a NULL has had a number too, or the child has ended.
#include <map>

#include "extension/executor/node/custom_scan.h"
#include "extension/executor/scores/group_table.h"

namespace pgexact::node {
namespace {

struct SeenGroups {
  SeenGroups(PlanState& node, List* columns, const Grouping& grouping)
      : table(node, columns, grouping) {}

  GroupTable table;
  size_t count = 0;
  std::map<size_t, MinimalTuple> only_null;  // the first rows of the groups that have no number yet
};

struct FirstOfGroup {
  static constexpr const char* name = "Exact First of Group";
  static void begin(CustomScanState* node, EState* executor, int flags);
  static TupleTableSlot* next_row(CustomScanState* node);
  static void end(CustomScanState* node);
  static void rescan(CustomScanState* node);

  CustomScanState node;
  SeenGroups* groups;
  int aggregate_column;  // whose NULLs are passed over; or 0
  bool child_has_ended;
  TupleTableSlot* stored;
  Tuplestorestate* held_back;
  size_t held_rows;
};

void FirstOfGroup::begin(CustomScanState* node, EState* executor, int flags) {
  auto& state = *as<FirstOfGroup>(node);
  const auto* plan = as<CustomScan>(node->ss.ps.plan);
  state.stored = begin_only_child(*node, flags);
  state.aggregate_column = intVal(lsecond(plan->custom_private));
  state.held_back = tuplestore_begin_heap(false, false, work_mem);
  state.groups = entry([&] {
    return make_in<SeenGroups>(executor->es_query_cxt, node->ss.ps, plan->custom_exprs,
                               unpack<Grouping>(plan->custom_private));
  });
}

// Reads a row of the child. True if it is now the scan tuple, and is due to be returned.
bool read_row(FirstOfGroup& state) {
  SeenGroups& groups = *state.groups;
  TupleTableSlot* row = pg([&]() -> TupleTableSlot* {
    TupleTableSlot* given = ExecProcNode(child_of(state.node));
    return TupIsNull(given) ? nullptr : take_scan_tuple(state.node, given);
  });
  state.child_has_ended = row == nullptr;
  if (row == nullptr) return false;
  const size_t group = groups.table.number_of_row();
  const bool is_new = group == groups.count;
  groups.count += is_new ? 1 : 0;
  const InContext lasting(state.node.ss.ps.state->es_query_cxt);
  if (state.aggregate_column > 0 && row->tts_isnull[state.aggregate_column - 1]) {
    if (is_new) groups.only_null[group] = pg([&] { return ExecCopySlotMinimalTuple(row); });
    return false;
  }
  const bool holds_back = !groups.only_null.empty();
  if (const auto waiting = groups.only_null.extract(group)) {
    pfree(waiting.mapped());
  } else if (!is_new) {
    return false;
  }
  if (!holds_back) return true;
  pg([&] { tuplestore_puttupleslot(state.held_back, row); });
  ++state.held_rows;
  return false;
}

// Makes the next group's row the scan tuple. False at the end.
bool next_group(FirstOfGroup& state) {
  auto& only_null = state.groups->only_null;
  while (true) {
    check_interrupts();
    if (state.child_has_ended && !only_null.empty()) {
      MinimalTuple lone = only_null.extract(only_null.begin()).mapped();
      pg([&] { take_scan_tuple(state.node, ExecStoreMinimalTuple(lone, state.stored, true)); });
      return true;
    }
    if (only_null.empty() && state.held_rows > 0) {
      --state.held_rows;
      pg([&] {
        tuplestore_gettupleslot(state.held_back, true, false, state.stored);
        take_scan_tuple(state.node, state.stored);
      });
      return true;
    }
    if (state.child_has_ended) return false;
    if (read_row(state)) return true;
  }
}

TupleTableSlot* FirstOfGroup::next_row(CustomScanState* node) {
  while (entry([&] { return next_group(*as<FirstOfGroup>(node)); })) {
    if (ExecQual(node->ss.ps.qual, node->ss.ps.ps_ExprContext)) return project_scan_tuple(*node);
    InstrCountFiltered1(node, 1);
  }
  return nullptr;
}

void FirstOfGroup::end(CustomScanState* node) {
  tuplestore_end(as<FirstOfGroup>(node)->held_back);
  ExecEndNode(child_of(*node));
}

void FirstOfGroup::rescan(CustomScanState* node) {
  auto& state = *as<FirstOfGroup>(node);
  SeenGroups& groups = *state.groups;
  entry([&] { groups.table.clear(); });
  for (const auto& [group, row] : groups.only_null) pfree(row);
  groups.only_null.clear();
  groups.count = state.held_rows = 0;
  state.child_has_ended = false;
  ExecClearTuple(state.stored);
  tuplestore_clear(state.held_back);
  rescan_children(node);
}

}  // namespace

const CustomScanMethods first_of_group_methods{FirstOfGroup::name, create_state<FirstOfGroup>};

}  // namespace pgexact::node
