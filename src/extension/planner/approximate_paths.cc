// Takes a search away from an approximate index, such as HNSW, when an exact index can serve it.
//
// The planner takes all paths to return the same rows, and would choose between the two by cost.
#include "extension/index/am/methods.h"
#include "extension/planner/scan_plan.h"

namespace pgexact::node {
namespace {

// The index of another kind that orders this path by a distance that an exact index has; or null.
IndexOptInfo* superseded_index(const Path* path) {
  const auto* scan = as<IndexPath>(path);
  if (!IsA(path, IndexPath) || scan->indexorderbys == NIL ||
      index::is_exact_index(*scan->indexinfo))
    return nullptr;
  const std::optional<DistanceCall> call =
      as_distance_call(as<Expr>(linitial(scan->indexorderbys)));
  const auto serves = [&](const IndexOptInfo* exact) {
    return is_usable(exact) && is_same_vector(call->arguments[0], vector_column_of(exact)) &&
           index::outline_of(*exact).metric == call->metric;
  };
  return call && std::ranges::any_of(items<IndexOptInfo>(path->parent->indexlist), serves)
             ? scan->indexinfo
             : nullptr;
}

// Removes such paths from the list, and keeps the planner from making them again.
bool remove_superseded(List*& paths) {
  List* dropped = NIL;
  for (Path* path : items<Path>(paths)) {
    if (IndexOptInfo* index = superseded_index(path)) {
      index->amcanorderbyop = false;
      dropped = lappend(dropped, path);
    }
  }
  if (dropped != NIL) paths = list_difference_ptr(paths, dropped);
  return dropped != NIL;
}

}  // namespace

void drop_approximate_paths(PlannerInfo* root, RelOptInfo* rel) {
  // A dropped path may have pushed others out of the list, among them another approximate index's.
  while (true) {
    const bool had_partial = remove_superseded(rel->partial_pathlist);
    if (!remove_superseded(rel->pathlist) && !had_partial) return;
    add_path(rel, create_seqscan_path(root, rel, rel->lateral_relids, 0));
    create_index_paths(root, rel);
    create_tidscan_paths(root, rel);
  }
}

}  // namespace pgexact::node
