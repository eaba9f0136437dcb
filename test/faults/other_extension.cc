// Stands in for an extension that keeps a table's rows outside its heap. It is never installed.
//
// For a table whose name starts with "elsewhere", its planner hook replaces PostgreSQL's own paths
// with a costly one that returns no rows, and leaves other extensions' paths alone.
#include "extension/pg/base.h"

extern "C" {
#include <optimizer/pathnode.h>
#include <utils/lsyscache.h>
}

namespace {

set_rel_pathlist_hook_type next_hook = nullptr;

void replace_paths(PlannerInfo* root, RelOptInfo* rel, Index number, RangeTblEntry* table) {
  if (next_hook != nullptr) next_hook(root, rel, number, table);
  if (table->rtekind != RTE_RELATION ||
      !std::string_view(get_rel_name(table->relid)).starts_with("elsewhere")) {
    return;
  }
  for (int i = list_length(rel->pathlist) - 1; i >= 0; --i) {
    if (!IsA(list_nth(rel->pathlist, i), CustomPath)) {
      rel->pathlist = list_delete_nth_cell(rel->pathlist, i);
    }
  }
  rel->partial_pathlist = NIL;
  auto* nothing =
      reinterpret_cast<Path*>(create_append_path(root, rel, NIL, NIL, NIL, nullptr, 0, false, -1));
  auto* path = reinterpret_cast<Path*>(create_material_path(rel, nothing));
  path->startup_cost = path->total_cost = 1e6;
  rel->pathlist = lappend(rel->pathlist, path);
}

}  // namespace

extern "C" {

PG_MODULE_MAGIC;  // NOLINT(clang-diagnostic-missing-designated-field-initializers)

PGDLLEXPORT void _PG_init() {  // NOLINT(bugprone-reserved-identifier)
  next_hook = set_rel_pathlist_hook;
  set_rel_pathlist_hook = replace_paths;
}
}
