// The executor's callbacks for the scan node.
#include "extension/executor/node/custom_scan.h"
#include "extension/executor/node/scan_search.h"
#include "extension/executor/node/scroll_history.h"
#include "extension/executor/node/stale_subplans.h"

namespace pgexact::node {
namespace {

struct Running {
  // The node moves backwards by itself, which its children could not.
  Running(CustomScanState& node, int flags) : parts(node, flags & ~EXEC_FLAG_BACKWARD) {
    if ((flags & EXEC_FLAG_BACKWARD) != 0) history.emplace();
  }

  ScanParts parts;
  std::optional<ScanSearch> search;
  std::optional<ScrollHistory> history;  // if the executor may move backwards
  StaleSubplans stale_subplans;
  bool scans_in_recheck = false;
};

struct ExactScan {
  static constexpr const char* name = "Exact Scan";
  static void begin(CustomScanState* node, EState* executor, int flags);
  static TupleTableSlot* next_row(CustomScanState* node);
  static void pause(CustomScanState* node);
  static void end(CustomScanState* node);
  static void rescan(CustomScanState* node);
  static void explain(CustomScanState* node, List* ancestors, ExplainState* out);

  CustomScanState node;
  MemoryContext search_memory;
  Running* running;
};

// The executor set the node up for virtual rows. System columns and row locks need the table's own.
void use_table_slot(ScanState& scan, EState* executor) {
  PlanState& node = scan.ps;
  TupleDesc columns = RelationGetDescr(scan.ss_currentRelation);
  ExecInitScanTupleSlot(executor, &scan, columns, table_slot_callbacks(scan.ss_currentRelation));
  node.resultops = &TTSOpsVirtual;
  node.resultopsset = node.resultopsfixed = true;
  // RowChecks initialises these expressions in its own way.
  node.subPlan = NIL;
  node.qual = nullptr;
  node.ps_ProjInfo = nullptr;
}

void ExactScan::begin(CustomScanState* node, EState* executor, int flags) {
  // Freed slots are reused at once, which is safe only under an MVCC snapshot.
  if ((flags & EXEC_FLAG_EXPLAIN_ONLY) == 0 && !IsMVCCSnapshot(executor->es_snapshot))
    elog(ERROR, "an exact scan needs an MVCC snapshot");
  auto& state = *as<ExactScan>(node);
  use_table_slot(node->ss, executor);
  state.search_memory = make_context(executor->es_query_cxt);
  state.running = entry([&] { return make_in<Running>(executor->es_query_cxt, *node, flags); });
}

std::optional<Hit> next_hit(ExactScan& state) {
  ScanParts& parts = state.running->parts;
  if (!parts.open) {
    const InContext lasting(state.node.ss.ps.state->es_query_cxt);
    pg([&] { PredicateLockRelation(parts.index, parts.table.snapshot()); });
    parts.open.emplace(parts.index, parts.checks, state.node.ss.ps);
  }
  const InContext for_search(state.search_memory);
  if (!state.running->search) {
    pg([&] { pgstat_count_index_scan(parts.index); });
    state.running->search.emplace(parts);
  }
  return state.running->search->next();
}

// After a concurrent update, the executor runs the plan again with one given row for each table
// that is locked or changed. Returns that row, which may be empty; or null for any other table.
TupleTableSlot* row_to_recheck(ExactScan& state) {
  const auto note_scan = [](ScanState* node) -> TupleTableSlot* {
    as<ExactScan>(node)->running->scans_in_recheck = true;
    return nullptr;
  };
  ScanState& scan = state.node.ss;
  state.running->scans_in_recheck = false;
  return pg([&]() -> TupleTableSlot* {
    TupleTableSlot* row =
        ExecScan(&scan, note_scan, [](ScanState*, TupleTableSlot*) { return true; });
    if (state.running->scans_in_recheck) return nullptr;
    return row != nullptr ? row : ExecClearTuple(scan.ss_ScanTupleSlot);
  });
}

TupleTableSlot* next_output(ExactScan& state) {
  ScanParts& parts = state.running->parts;
  RowChecks& checks = parts.checks;
  const EState* executor = state.node.ss.ps.state;
  if (TupleTableSlot* given = executor->es_epq_active ? row_to_recheck(state) : nullptr) {
    if (TTS_EMPTY(given) || !checks.passes_filters(given)) return nullptr;
    checks.set_query(parts.plan.call_is_guarded ? std::nullopt
                                                : std::optional(checks.evaluate_query()));
    TupleTableSlot* ranked = checks.verify();
    return ranked != nullptr ? checks.project(given, index::hit_of(ranked).distance) : nullptr;
  }
  std::optional<ScrollHistory>& history = state.running->history;
  const auto search = [&] { return next_hit(state); };
  const std::optional<Hit> hit =
      history ? history->step(ScanDirectionIsForward(executor->es_direction), search) : search();
  if (!hit) return nullptr;
  parts.table.fetch_again(hit->tid);
  return checks.project(parts.table.row(), hit->distance);
}

TupleTableSlot* ExactScan::next_row(CustomScanState* node) {
  auto& state = *as<ExactScan>(node);
  ScanParts& parts = state.running->parts;
  TupleTableSlot* output = index::index_entry(parts.index, [&] {
    state.running->stale_subplans.begin_turn();
    TupleTableSlot* row = next_output(state);
    state.running->stale_subplans.end_turn();
    return row;
  });
  // The executor pauses neither a recheck nor a plan that can move backwards, and thousands of
  // partitions would pin too many buffers.
  const EState* executor = node->ss.ps.state;
  if (executor->es_epq_active != nullptr || (executor->es_top_eflags & EXEC_FLAG_BACKWARD) != 0 ||
      parts.plan.is_child) {
    pause(node);
  }
  return output != nullptr ? output : ExecClearTuple(parts.table.row());
}

// Called when the executor returns to its caller, who may keep a cursor open for long.
void ExactScan::pause(CustomScanState* node) {
  entry([&] { as<ExactScan>(node)->running->parts.checks.close_toast(); });
}

void end_search(ExactScan& state) {
  std::optional<ScanSearch>& search = state.running->search;
  if (search) entry([&] { search->close(); });
  search.reset();
  MemoryContextReset(state.search_memory);
}

void ExactScan::rescan(CustomScanState* node) {
  auto& state = *as<ExactScan>(node);
  end_search(state);
  if (state.running->history) state.running->history.emplace();
  entry([&] {
    state.running->stale_subplans.note(node->ss.ps);
    state.running->parts.restriction.note_changes(node->ss.ps.chgParam);
  });
  // A child is rescanned only when it is needed, since that evaluates the user's expressions.
  for (PlanState* child : items<PlanState>(node->custom_ps)) {
    if (node->ss.ps.chgParam != nullptr) UpdateChangedParamSet(child, node->ss.ps.chgParam);
  }
  ExecScanReScan(&node->ss);
}

void ExactScan::end(CustomScanState* node) {
  auto& state = *as<ExactScan>(node);
  ScanParts& parts = state.running->parts;
  end_search(state);
  pause(node);
  for (PlanState* child : items<PlanState>(node->custom_ps)) ExecEndNode(child);
  entry([&] { parts.table.close(); });
  if (parts.index != nullptr) index_close(parts.index, NoLock);
  if (parts.second_index) index_close(parts.second_index->index, NoLock);
}

void ExactScan::explain(CustomScanState* node, List* ancestors, ExplainState* out) {
  const Running& running = *as<ExactScan>(node)->running;
  running.parts.explain(ancestors, out);
  if (!out->analyze) return;
  ScanCounts counts = running.parts.counts;
  if (running.search) running.search->add_to(counts);
  counts.explain(running.parts.recall < 1, out);
}

}  // namespace

const CustomScanMethods scan_plan_methods{ExactScan::name, create_state<ExactScan>};

}  // namespace pgexact::node
