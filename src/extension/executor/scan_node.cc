// The executor's callbacks for the scan node.
#include "extension/executor/custom_scan.h"
#include "extension/executor/explain.h"
#include "extension/executor/scroll_history.h"
#include "extension/executor/search_driver.h"
#include "extension/executor/stale_subplans.h"

extern "C" {
#include <pgstat.h>
#include <storage/predicate.h>
#include <utils/memutils.h>
#include <utils/snapmgr.h>
}

namespace pgexact::node {
namespace {

struct Running {
  Running(CustomScanState& node, const ScanPlan& plan, PlanState* bitmap, PlanState* keys)
      : context(node, plan, bitmap, keys) {}

  ScanContext context;
  std::optional<SearchDriver> search;
  std::optional<ScrollHistory> history;  // if the executor may move backwards
  StaleSubplans stale_subplans;
  bool scans_in_recheck = false;
};

struct ExactScan {
  static constexpr const char* name = "Exact Scan";
  static void begin(CustomScanState* node, EState* executor, int flags);
  static TupleTableSlot* next_row(CustomScanState* node);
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
  auto& state = *as<ExactScan>(node);
  const auto* plan = as<CustomScan>(node->ss.ps.plan);
  use_table_slot(node->ss, executor);
  const ScanPlan& scan_plan = unpack<ScanPlan>(plan->custom_private);
  const auto begin_child = [&](int number) {
    PlanState* child =
        ExecInitNode(as<Plan>(list_nth(plan->custom_plans, number)), executor, flags);
    node->custom_ps = lappend(node->custom_ps, child);
    return child;
  };
  PlanState* bitmap = scan_plan.has_bitmap ? begin_child(0) : nullptr;
  PlanState* keys =
      scan_plan.has_join_keys() ? begin_child(list_length(plan->custom_plans) - 1) : nullptr;
  state.search_memory =
      AllocSetContextCreate(executor->es_query_cxt, "pgexact search", 0, 8192, 1048576);
  state.running = entry(
      [&] { return make_in<Running>(executor->es_query_cxt, *node, scan_plan, bitmap, keys); });
  ScanContext& context = state.running->context;
  if (scan_plan.parallel.workers > 0)
    context.parallel.emplace(*node, as<Plan>(llast(plan->custom_plans)), flags);
  if ((flags & EXEC_FLAG_BACKWARD) != 0) state.running->history.emplace();
  if ((flags & EXEC_FLAG_EXPLAIN_ONLY) != 0) return;

  // Freed slots are reused at once, which is safe only under an MVCC snapshot.
  if (!IsMVCCSnapshot(executor->es_snapshot)) elog(ERROR, "an exact scan needs an MVCC snapshot");
  const LOCKMODE lock = exec_rt_fetch(plan->scan.scanrelid, executor)->rellockmode;
  context.index = index_open(scan_plan.index, lock);
  if (scan_plan.other.index != InvalidOid)
    context.other_index = index_open(scan_plan.other.index, lock);
  entry([&] { context.rows.emplace(node->ss.ss_currentRelation); });
}

std::optional<Hit> next_hit(ExactScan& state) {
  ScanContext& context = state.running->context;
  const InContext for_search(state.search_memory);
  if (!state.running->search) {
    if (!context.open) {
      pg([&] { PredicateLockRelation(context.index, state.node.ss.ps.state->es_snapshot); });
      context.open.emplace(
          context.index, context.checks.column(),
          context.checks.has_stable_filters() ? index::Hints::tids : index::Hints::none);
    }
    pg([&] { pgstat_count_index_scan(context.index); });
    state.running->search.emplace(context);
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
  RowChecks& checks = state.running->context.checks;
  const bool rechecks = state.node.ss.ps.state->es_epq_active != nullptr;
  if (TupleTableSlot* given = rechecks ? row_to_recheck(state) : nullptr) {
    if (TTS_EMPTY(given) || !checks.passes_filters(given)) return nullptr;
    const bool is_guarded = state.running->context.plan.call_is_guarded;
    checks.set_query(is_guarded ? std::nullopt : std::optional(checks.evaluate_query()));
    TupleTableSlot* ranked = checks.verify();
    checks.end_run();
    return ranked != nullptr ? checks.project(given, index::hit_of(ranked).distance) : nullptr;
  }
  ScanState& scan = state.node.ss;
  std::optional<ScrollHistory>& history = state.running->history;
  const auto search = [&] { return next_hit(state); };
  const std::optional<Hit> hit =
      history ? history->step(ScanDirectionIsForward(scan.ps.state->es_direction), search)
              : search();
  if (!hit) return nullptr;
  fetch_again(scan, hit->tid);
  return checks.project(scan.ss_ScanTupleSlot, hit->distance);
}

TupleTableSlot* ExactScan::next_row(CustomScanState* node) {
  auto& state = *as<ExactScan>(node);
  TupleTableSlot* output = index::index_entry(state.running->context.index, [&] {
    state.running->stale_subplans.begin_turn();
    TupleTableSlot* row = next_output(state);
    state.running->stale_subplans.end_turn();
    return row;
  });
  return output != nullptr ? output : ExecClearTuple(node->ss.ss_ScanTupleSlot);
}

void end_search(ExactScan& state) {
  std::optional<SearchDriver>& search = state.running->search;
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
    state.running->context.restriction.note_changes(node->ss.ps.chgParam);
  });
  // A child is rescanned only when it is needed, since that evaluates the user's expressions.
  for (PlanState* child : items<PlanState>(node->custom_ps)) {
    if (node->ss.ps.chgParam != nullptr) UpdateChangedParamSet(child, node->ss.ps.chgParam);
  }
  ExecScanReScan(&node->ss);
}

void ExactScan::end(CustomScanState* node) {
  auto& state = *as<ExactScan>(node);
  end_search(state);
  for (PlanState* child : items<PlanState>(node->custom_ps)) ExecEndNode(child);
  ScanContext& context = state.running->context;
  if (context.index == nullptr) return;
  entry([&] { context.rows->close(); });
  index_close(context.index, NoLock);
  if (context.other_index != nullptr) index_close(context.other_index, NoLock);
}

void ExactScan::explain(CustomScanState* node, List* ancestors, ExplainState* out) {
  const Running& running = *as<ExactScan>(node)->running;
  explain_plan(running.context, ancestors, out);
  if (!out->analyze) return;
  ScanCounts counts = running.context.counts;
  if (running.search) running.search->add_to(counts);
  explain_counts(counts, out);
}

}  // namespace

const CustomScanMethods scan_plan_methods{ExactScan::name, create_state<ExactScan>};

}  // namespace pgexact::node
