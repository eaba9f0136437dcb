// The look-ahead node. It returns its child's rows unchanged and in order, but reads them in groups
// of growing size.
//
// It reads one row at a time for a cursor that may move backwards, and where a later row could
// raise an error that the caller, who may stop early, would never have met.
#include "extension/executor/batching/lookahead.h"

#include <list>

#include "cost/search_constants.h"
#include "extension/executor/node/custom_scan.h"
#include "ipc/protocol.h"

namespace pgexact::node {
namespace {

struct Lookahead {
  static constexpr const char* name = "Exact Lookahead";
  static void begin(CustomScanState* node, EState* executor, int flags);
  static TupleTableSlot* next_row(CustomScanState* node);
  static void end(CustomScanState* node);
  static void rescan(CustomScanState* node);

  CustomScanState node;
  MemoryContext group_memory;
  TupleTableSlot* stored;
  AttrNumber query_column;
  Oid query_type;
  bool may_move_backwards;
  bool reads_ahead;
  const ScanState* table_scan;  // whose current row is this node's too; or null
  bool child_ended;             // after the rows of this group
  size_t group_size;
  size_t count;
  size_t returned;
  std::array<MinimalTuple, ipc::max_scan_queries> rows;
  std::array<NullableDatum, ipc::max_scan_queries> queries;
  std::array<ItemPointerData, ipc::max_scan_queries> tids;
};

// Keeps a look-ahead node in this backend's list, which upcoming_after() searches.
class Listing {
 public:
  static inline std::list<Lookahead*> all;

  explicit Listing(Lookahead& state) : place_(all.insert(all.begin(), &state)) {}
  ~Listing() { all.erase(place_); }
  Listing(const Listing&) = delete;
  Listing& operator=(const Listing&) = delete;

 private:
  std::list<Lookahead*>::iterator place_;
};

// The scan of a table that WHERE CURRENT OF would find from this node; or null.
const ScanState* table_scan_under(const PlanState* node) {
  if (node == nullptr) return nullptr;
  switch (nodeTag(node)) {
    case T_LimitState:
    case T_ResultState:
      return table_scan_under(node->lefttree);
    case T_SubqueryScanState:
      return table_scan_under(as<SubqueryScanState>(node)->subplan);
    case T_BitmapHeapScanState:
    case T_CustomScanState:
    case T_IndexOnlyScanState:
    case T_IndexScanState:
    case T_SampleScanState:
    case T_SeqScanState:
    case T_TidRangeScanState:
    case T_TidScanState:
      return as<ScanState>(node);
    default:
      return nullptr;
  }
}

ItemPointerData current_tid(const ScanState* scan) {
  return IsA(scan, IndexOnlyScanState) ? as<IndexOnlyScanState>(scan)->ioss_ScanDesc->xs_heaptid
                                       : scan->ss_ScanTupleSlot->tts_tid;
}

bool needs_whole_run(const Lookahead& state) {
  return boolVal(linitial(as<CustomScan>(state.node.ss.ps.plan)->custom_private));
}

void Lookahead::begin(CustomScanState* node, EState* executor, int flags) {
  auto& state = *as<Lookahead>(node);
  const auto* plan = as<CustomScan>(node->ss.ps.plan);
  state.stored = begin_only_child(*node, flags);
  state.query_column = as<Var>(linitial(plan->custom_exprs))->varattno;
  state.query_type = as<Var>(linitial(plan->custom_exprs))->vartype;
  state.may_move_backwards = (flags & EXEC_FLAG_BACKWARD) != 0;
  // WHERE CURRENT OF does not look under a custom node, so this one stands in for that scan.
  state.table_scan = table_scan_under(child_of(*node));
  if (state.table_scan != nullptr)
    node->ss.ss_currentRelation = state.table_scan->ss_currentRelation;
  state.group_memory = make_context(executor->es_query_cxt);
  entry([&] { make_in<Listing>(executor->es_query_cxt, state); });
}

void read_group(Lookahead& state) {
  state.count = state.returned = 0;
  if (std::exchange(state.child_ended, false)) return;
  state.group_size = state.reads_ahead ? std::clamp(cost::query_group_growth * state.group_size,
                                                    cost::first_query_group, state.rows.size())
                                       : 1;
  MemoryContextReset(state.group_memory);
  for (size_t bytes = 0;
       state.count < state.group_size && bytes < static_cast<size_t>(work_mem) * 1024;) {
    TupleTableSlot* slot = ExecProcNode(child_of(state.node));
    if (TupIsNull(slot)) {
      state.child_ended = state.count > 0;
      break;
    }
    if (state.table_scan != nullptr) state.tids[state.count] = current_tid(state.table_scan);
    MemoryContext previous = MemoryContextSwitchTo(state.group_memory);
    MinimalTuple row = ExecCopySlotMinimalTuple(slot);
    MemoryContextSwitchTo(previous);
    ExecStoreMinimalTuple(row, state.stored, false);
    NullableDatum& query = state.queries[state.count];
    query.value = slot_getattr(state.stored, state.query_column, &query.isnull);
    state.rows[state.count++] = row;
    bytes += row->t_len;
  }
}

TupleTableSlot* Lookahead::next_row(CustomScanState* node) {
  auto& state = *as<Lookahead>(node);
  if (state.returned == state.count) read_group(state);
  if (state.count == 0) return ExecClearTuple(node->ss.ss_ScanTupleSlot);
  TupleTableSlot* row = take_scan_tuple(
      *node, ExecStoreMinimalTuple(state.rows[state.returned], state.stored, false));
  row->tts_tid = state.tids[state.returned++];
  if (node->ss.ss_currentRelation != nullptr)
    row->tts_tableOid = RelationGetRelid(node->ss.ss_currentRelation);
  return project_scan_tuple(*node);
}

void Lookahead::end(CustomScanState* node) { ExecEndNode(child_of(*node)); }

void Lookahead::rescan(CustomScanState* node) {
  auto& state = *as<Lookahead>(node);
  state.child_ended = false;
  state.group_size = state.count = state.returned = 0;
  ExecClearTuple(node->ss.ss_ScanTupleSlot);
  rescan_children(node);
}

}  // namespace

const CustomScanMethods lookahead_plan_methods{Lookahead::name, create_state<Lookahead>};

void note_run_for_lookaheads(const EState* executor, bool is_whole) {
  for (Lookahead* state : Listing::all) {
    if (state->node.ss.ps.state != executor) continue;
    state->reads_ahead = !state->may_move_backwards && (is_whole || !needs_whole_run(*state));
  }
}

std::span<const NullableDatum> upcoming_after(Datum value, Oid type) {
  for (const Lookahead* state : Listing::all) {
    if (state->returned > 0 && state->query_type == type &&
        state->queries[state->returned - 1].value == value) {
      return std::span(state->queries).first(state->count).subspan(state->returned);
    }
  }
  return {};
}

}  // namespace pgexact::node
