// Without the preload, the library loads when the planner first opens an exact index, which is in
// time for both hooks.
#include "extension/node/node.h"
#include "extension/settings.h"

extern "C" {
#include <optimizer/cost.h>
}

namespace pgexact::node {
namespace {

set_rel_pathlist_hook_type next_rel_hook = nullptr;
set_join_pathlist_hook_type next_join_hook = nullptr;

bool enabled() { return settings::scan_node && enable_indexscan; }

void on_relation(PlannerInfo* root, RelOptInfo* rel, Index number, RangeTblEntry* table) {
  if (next_rel_hook != nullptr) next_rel_hook(root, rel, number, table);
  if (enabled()) add_scan_paths(root, rel, table);
}

void on_join(PlannerInfo* root, RelOptInfo* join, RelOptInfo* outer, RelOptInfo* inner,
             JoinType type, JoinPathExtraData* extra) {
  if (next_join_hook != nullptr) next_join_hook(root, join, outer, inner, type, extra);
  if (enabled()) add_lookaheads(root, join);
}

}  // namespace

void install() {
  RegisterCustomScanMethods(&scan_plan_methods);
  RegisterCustomScanMethods(&lookahead_plan_methods);
  next_rel_hook = std::exchange(set_rel_pathlist_hook, on_relation);
  next_join_hook = std::exchange(set_join_pathlist_hook, on_join);
}

}  // namespace pgexact::node
