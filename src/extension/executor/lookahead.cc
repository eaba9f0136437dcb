// The look-ahead node. It returns its child's rows unchanged and in order, but reads them in groups
// of growing size.
#include "extension/executor/lookahead.h"

#include <algorithm>
#include <list>

#include "extension/executor/custom_scan.h"
#include "ipc/protocol.h"

extern "C" {
#include <executor/executor.h>
#include <utils/memutils.h>
}

namespace pgexact::node {
namespace {

constexpr size_t first_group = 16;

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
  bool child_ended;
  size_t group_size;
  size_t count;
  size_t returned;
  std::array<MinimalTuple, ipc::max_scan_queries> rows;
  std::array<NullableDatum, ipc::max_scan_queries> queries;
};

// Keeps a look-ahead node in this backend's list, which upcoming_after() searches.
class Listing {
 public:
  static inline std::list<const Lookahead*> all;

  explicit Listing(const Lookahead& state) : place_(all.insert(all.begin(), &state)) {}
  ~Listing() { all.erase(place_); }
  Listing(const Listing&) = delete;
  Listing& operator=(const Listing&) = delete;

 private:
  std::list<const Lookahead*>::iterator place_;
};

void Lookahead::begin(CustomScanState* node, EState* executor, int flags) {
  auto& state = *as<Lookahead>(node);
  const auto* plan = as<CustomScan>(node->ss.ps.plan);
  node->custom_ps =
      lappend(NIL, ExecInitNode(as<Plan>(linitial(plan->custom_plans)), executor, flags));
  state.query_column = as<Var>(linitial(plan->custom_exprs))->varattno;
  state.query_type = as<Var>(linitial(plan->custom_exprs))->vartype;
  state.stored = ExecInitExtraTupleSlot(executor, ExecGetResultType(child_of(state.node)),
                                        &TTSOpsMinimalTuple);
  state.group_memory =
      AllocSetContextCreate(executor->es_query_cxt, "pgexact lookahead", 0, 8192, 1048576);
  entry([&] { make_in<Listing>(executor->es_query_cxt, state); });
}

void read_group(Lookahead& state) {
  state.count = state.returned = 0;
  state.group_size = std::clamp(4 * state.group_size, first_group, state.rows.size());
  MemoryContextReset(state.group_memory);
  for (size_t bytes = 0; !state.child_ended && state.count < state.group_size &&
                         bytes < static_cast<size_t>(work_mem) * 1024;) {
    TupleTableSlot* slot = ExecProcNode(child_of(state.node));
    state.child_ended = TupIsNull(slot);
    if (state.child_ended) break;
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
  if (state.count == 0) return nullptr;
  take_scan_tuple(*node, ExecStoreMinimalTuple(state.rows[state.returned++], state.stored, false));
  return project_scan_tuple(*node);
}

void Lookahead::end(CustomScanState* node) { ExecEndNode(child_of(*node)); }

void Lookahead::rescan(CustomScanState* node) {
  auto& state = *as<Lookahead>(node);
  state.child_ended = false;
  state.group_size = state.count = state.returned = 0;
  rescan_children(node);
}

}  // namespace

const CustomScanMethods lookahead_plan_methods{Lookahead::name, create_state<Lookahead>};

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
