// The planner's hooks. Without the preload, the library loads when the planner first opens an exact
// index, which is in time for the hooks on paths.
#include "extension/offload/settings.h"
#include "extension/planner/unused_index.h"

namespace pgexact::node {
namespace {

bool enabled() { return settings::scan_node && enable_indexscan; }

// The scan node must be offered after every other extension has changed the table's paths. So when
// a library that loads later takes the hook, another link goes in front of it, and only the newest
// link adds paths.
constexpr size_t most_links = 8;
std::array<set_rel_pathlist_hook_type, most_links> next_rel_hooks{};
size_t link_count = 0;

template <size_t link>
void on_relation(PlannerInfo* root, RelOptInfo* rel, Index number, RangeTblEntry* table) {
  if (next_rel_hooks[link] != nullptr) next_rel_hooks[link](root, rel, number, table);
  if (link + 1 < link_count) return;
  if (rel->indexlist != NIL) drop_approximate_paths(root, rel);
  if (enabled() && table->rtekind == RTE_RELATION) add_scan_paths(root, rel);
  if (enabled() && table->rtekind == RTE_SUBQUERY) add_subquery_paths(root, rel);
  note_unused_indexes(root, rel);
}

void take_rel_hook() {
  constexpr auto links = []<size_t... link>(std::index_sequence<link...>) {
    return std::array{on_relation<link>...};
  }
  (std::make_index_sequence<most_links>());
  if (link_count == most_links ||
      (link_count > 0 && set_rel_pathlist_hook == links[link_count - 1]))
    return;
  next_rel_hooks[link_count] = std::exchange(set_rel_pathlist_hook, links[link_count]);
  ++link_count;
}

planner_hook_type next_planner = nullptr;
set_join_pathlist_hook_type next_join_hook = nullptr;
create_upper_paths_hook_type next_upper_hook = nullptr;

PlannedStmt* on_planning(Query* query, const char* text, int options, ParamListInfo parameters) {
  take_rel_hook();
  return next_planner(query, text, options, parameters);
}

void on_join(PlannerInfo* root, RelOptInfo* join, RelOptInfo* outer, RelOptInfo* inner,
             JoinType type, JoinPathExtraData* extra) {
  if (next_join_hook != nullptr) next_join_hook(root, join, outer, inner, type, extra);
  if (!enabled()) return;
  add_keyed_joins(root, join, outer, inner, type, extra);
  add_ordered_joins(root, join, outer, inner, type, extra);
  add_lookaheads(root, join);
}

void on_upper_stage(PlannerInfo* root, UpperRelationKind stage, RelOptInfo* input,
                    RelOptInfo* output, void* extra) {
  if (next_upper_hook != nullptr) next_upper_hook(root, stage, input, output, extra);
  if (enabled()) add_upper_paths(root, stage, input, output);
}

// A node cannot see where its statement's rows go, so this bit of the executor's flags tells it.
// PostgreSQL uses only the lowest few.
constexpr int stores_rows_flag = 1 << 30;

void on_run(const QueryDesc* query, bool is_whole) {
  note_run_for_lookaheads(query->estate, is_whole);
  if (query->dest->mydest == DestIntoRel || query->dest->mydest == DestTransientRel)
    query->estate->es_top_eflags |= stores_rows_flag;
}

}  // namespace

bool stores_rows(const EState& executor) {
  return (executor.es_top_eflags & stores_rows_flag) != 0;
}

void install() {
  RegisterCustomScanMethods(&scan_plan_methods);
  RegisterCustomScanMethods(&lookahead_plan_methods);
  RegisterCustomScanMethods(&first_of_group_methods);
  RegisterCustomScanMethods(&total_methods);
  install_explain_hook();
  compat::call_before_runs<on_run>();
  take_rel_hook();
  next_planner = planner_hook != nullptr ? planner_hook : standard_planner;
  planner_hook = on_planning;
  next_join_hook = std::exchange(set_join_pathlist_hook, on_join);
  next_upper_hook = std::exchange(create_upper_paths_hook, on_upper_stage);
}

}  // namespace pgexact::node
