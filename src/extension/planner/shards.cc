// Offers a path that asks all of a table's foreign partitions for their top k at the same time.
//
// PostgreSQL merges ordered partitions one after another, and sends none of them the LIMIT. It asks
// them at once only under a plain Append, so this sorts such an Append of each one's first rows.
#include "extension/planner/wanted_order.h"

namespace pgexact::node {
namespace {

bool is_postgres_fdw(const RelOptInfo* rel) {
  const Oid handler = GetForeignDataWrapper(GetForeignServer(rel->serverid)->fdwid)->fdwhandler;
  return strcmp(get_func_name(handler), "postgres_fdw_handler") == 0;
}

bool is_sorted_remotely(const Path* path, List* order) {
  const Path* scan = IsA(path, ProjectionPath) ? as<ProjectionPath>(path)->subpath : path;
  return IsA(scan, ForeignPath) && pathkeys_contained_in(order, scan->pathkeys);
}

// The wrapper makes such a path only for a table that the query names, so the partition stands in
// for one. It makes none if a condition must be tested here.
Path* remote_top(PlannerInfo* root, RelOptInfo* rel, double rows) {
  if (!is_postgres_fdw(rel) || std::ranges::none_of(items<Path>(rel->pathlist), [&](Path* path) {
        return is_sorted_remotely(path, root->sort_pathkeys);
      })) {
    return nullptr;
  }
  RelOptInfo* limited = makeNode(RelOptInfo);
  limited->reloptkind = RELOPT_UPPER_REL;
  FinalPathExtraData limit{true, rows, static_cast<int64>(rows), 0};
  PathTarget* target = std::exchange(root->upper_targets[UPPERREL_FINAL], rel->reltarget);
  const RelOptKind kind = std::exchange(rel->reloptkind, RELOPT_BASEREL);
  rel->fdwroutine->GetForeignUpperPaths(root, UPPERREL_FINAL, rel, limited, &limit);
  rel->reloptkind = kind;
  root->upper_targets[UPPERREL_FINAL] = target;
  if (limited->pathlist == NIL) return nullptr;
  auto* path = as<Path>(linitial(limited->pathlist));
  path->pathkeys = root->sort_pathkeys;
  return path;
}

Path* local_top(PlannerInfo* root, RelOptInfo* rel, double rows) {
  Path* path = get_cheapest_fractional_path_for_pathkeys(rel->pathlist, root->sort_pathkeys,
                                                         nullptr, std::min(1.0, rows / rel->rows));
  if (path == nullptr)
    path = &create_sort_path(root, rel, rel->cheapest_total_path, root->sort_pathkeys, rows)->path;
  return &create_limit_path(root, rel, path, nullptr, root->parse->limitCount, LIMIT_OPTION_COUNT,
                            0, static_cast<int64>(rows))
              ->path;
}

List* leaves_of(RelOptInfo* rel) {
  if (!IS_PARTITIONED_REL(rel)) return IS_DUMMY_REL(rel) ? NIL : lappend(NIL, rel);
  List* leaves = NIL;
  for (int i = -1; (i = bms_next_member(rel->live_parts, i)) >= 0;)
    leaves = list_concat(leaves, leaves_of(rel->part_rels[i]));
  return leaves;
}

}  // namespace

void add_shard_paths(PlannerInfo* root, RelOptInfo* table, RelOptInfo* ordered) {
  const Query* query = root->parse;
  if (table->reloptkind != RELOPT_BASEREL || !IS_PARTITIONED_REL(table) ||
      query->limitCount == nullptr || query->limitOffset != nullptr ||
      query->limitOption != LIMIT_OPTION_COUNT || query->rowMarks != NIL || query->hasTargetSRFs ||
      contain_volatile_functions(query->limitCount) || contain_subplans(query->limitCount) ||
      !starts_with_distance(root->sort_pathkeys)) {
    return;
  }
  const std::span<RelOptInfo* const> leaves = items<RelOptInfo>(leaves_of(table));
  if (std::ranges::all_of(leaves, [](RelOptInfo* leaf) { return leaf->fdwroutine == nullptr; }))
    return;
  const double rows = std::max(1.0, root->limit_tuples);
  List* tops = NIL;
  for (RelOptInfo* leaf : leaves) {
    tops = lappend(tops, (leaf->fdwroutine != nullptr ? remote_top : local_top)(root, leaf, rows));
    if (llast(tops) == nullptr) return;
  }
  Path* path = &create_append_path(root, table, tops, NIL, NIL, nullptr, 0, false, -1)->path;
  path = &create_sort_path(root, ordered, path, root->sort_pathkeys, root->limit_tuples)->path;
  path = apply_projection_to_path(root, ordered, path,
                                  as<Path>(linitial(ordered->pathlist))->pathtarget);
  // The planner counts no waiting, and knows nothing of the shards' indexes.
  for (const Path* other : items<Path>(ordered->pathlist))
    path->startup_cost = std::min(path->startup_cost, other->startup_cost / 2);
  path->total_cost = path->startup_cost;
  add_path(ordered, path);
}

}  // namespace pgexact::node
