#include "extension/planner/child_paths.h"

namespace pgexact::node {
namespace {

// The scan node evaluates each of the conditions again, so they must be safe to repeat.
bool suits_bitmap(const Path* path) {
  const auto all_of = [](const List* paths) {
    return std::ranges::all_of(items<Path>(paths), suits_bitmap);
  };
  if (IsA(path, BitmapAndPath)) return all_of(as<BitmapAndPath>(path)->bitmapquals);
  if (IsA(path, BitmapOrPath)) return all_of(as<BitmapOrPath>(path)->bitmapquals);
  const auto* scan = as<IndexPath>(path);
  const IndexOptInfo* used = scan->indexinfo;
  return used->amhasgetbitmap && !used->hypothetical && scan->indexorderbys == NIL &&
         (scan->indexclauses != NIL || used->indpred != NIL) &&
         std::ranges::all_of(items<IndexClause>(scan->indexclauses), [](const IndexClause* one) {
           return is_repeatable(one->rinfo->clause);
         });
}

}  // namespace

// Makes the index paths afresh: the planner has dropped some by estimates that may be wrong.
Path* find_bitmap(PlannerInfo* root, RelOptInfo* rel) {
  if (list_length(rel->indexlist) < 2 || rel->baserestrictinfo == NIL ||
      !all_conditions(rel->baserestrictinfo,
                      [&](Expr* one) { return !may_be_volatile(root, one); }))
    return nullptr;
  List* paths = std::exchange(rel->pathlist, NIL);
  List* partial_paths = std::exchange(rel->partial_pathlist, NIL);
  create_index_paths(root, rel);
  rel->partial_pathlist = partial_paths;
  for (Path* path : items<Path>(std::exchange(rel->pathlist, paths))) {
    Path* indexes = IsA(path, BitmapHeapPath) ? as<BitmapHeapPath>(path)->bitmapqual : path;
    if (path->param_info != nullptr || !suits_bitmap(indexes)) continue;
    return &create_bitmap_heap_path(root, rel, indexes, nullptr, 1, 0)->path;
  }
  return nullptr;
}

Path* parallel_path(PlannerInfo* root, const Path& path, const DistanceCall& call, List* keys,
                    ScanPlan& plan) {
  RelOptInfo* rel = path.parent;
  Expr* distance = call.call;
  // Under a join, an error in a sort key must wait for the join.
  if (!path.parallel_safe || plan.feeds_join || path.param_info != nullptr ||
      ((plan.surveys || call.is_guarded) && keys == NIL) ||
      !all_conditions(rel->baserestrictinfo, is_repeatable) ||
      !is_parallel_safe(root, as<Node>(distance))) {
    return nullptr;
  }
  const int workers = compute_parallel_worker(rel, rel->pages, -1, max_parallel_workers_per_gather);
  if (workers <= 0) return nullptr;
  plan.policy.model.parallel_workers = static_cast<size_t>(workers);
  plan.parallel_gives_distance = keys == NIL || equal(linitial(keys), distance);
  PathTarget* target = create_empty_pathtarget();
  add_column_to_pathtarget(target, tid_of(rel->relid), 0);
  add_new_columns_to_pathtarget(target, keys != NIL ? keys : lappend(NIL, distance));
  Path* rows = &create_projection_path(root, rel, create_seqscan_path(root, rel, nullptr, workers),
                                       set_pathtarget_cost_width(root, target))
                    ->path;
  double count = rel->rows;
  if (keys == NIL) return &create_gather_path(root, rel, rows, target, nullptr, &count)->path;
  rows = &create_sort_path(root, rel, rows, path.pathkeys, -1)->path;
  return &create_gather_merge_path(root, rel, rows, target, path.pathkeys, nullptr, &count)->path;
}

void list_btrees(const RelOptInfo* rel, ScanPlan& plan) {
  size_t count = 0;
  for (const IndexOptInfo* index : items<IndexOptInfo>(rel->indexlist)) {
    if (index->relam != BTREE_AM_OID || index->hypothetical || index->indpred != NIL ||
        index->indexkeys[0] <= 0 || count == plan.btrees.size())
      continue;
    plan.btrees.at(count++) = {index->indexoid, static_cast<AttrNumber>(index->indexkeys[0])};
  }
}

}  // namespace pgexact::node
