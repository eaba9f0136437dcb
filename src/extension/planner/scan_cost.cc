// The planner charges other plans nothing for detoasting a vector, which is most of their time. So
// this compares times, and sets the path's cost in that ratio to the cheapest other plan's.
#include "extension/planner/scan_cost.h"

#include <algorithm>

#include "extension/index/am/methods.h"
#include "extension/offload/placement.h"
#include "extension/pg/expression_safety.h"

extern "C" {
#include <catalog/pg_am.h>
#include <optimizer/cost.h>
#include <optimizer/optimizer.h>
#include <optimizer/pathnode.h>
#include <utils/selfuncs.h>
}

namespace pgexact::node {
namespace {

// Before version 18, a disabled path has this added to its cost.
Cost own_cost(Cost cost) { return fmod(cost, disable_cost); }
double time_of(Cost cost) { return own_cost(cost) * cost::tuple_time / cpu_tuple_cost; }

// The path as a probe, or null. Prefers a plain b-tree scan, since a bitmap is built whole first.
Path* as_probe(Path* path) {
  Path* inner = IsA(path, BitmapHeapPath) ? as<BitmapHeapPath>(path)->bitmapqual : path;
  if (!IsA(inner, IndexPath)) return path;
  const auto* scan = as<IndexPath>(inner);
  const IndexOptInfo* used = scan->indexinfo;
  if (index::is_exact_index(*used) || scan->indexorderbys != NIL ||
      (scan->indexclauses == NIL && used->indpred == NIL)) {
    return nullptr;
  }
  if (used->relam != BTREE_AM_OID && inner != path) return path;
  IndexPath* copy = makeNode(IndexPath);
  *copy = *scan;
  copy->path.pathtype = T_IndexScan;
  return &copy->path;
}

// Whether a probe's conditions are unsafe to repeat. The scan node evaluates each of them again.
bool uses_subplan(const Path* path) {
  const auto any_of = [](const List* paths) {
    return std::ranges::any_of(items<Path>(paths), uses_subplan);
  };
  if (IsA(path, BitmapHeapPath)) return uses_subplan(as<BitmapHeapPath>(path)->bitmapqual);
  if (IsA(path, BitmapAndPath)) return any_of(as<BitmapAndPath>(path)->bitmapquals);
  if (IsA(path, BitmapOrPath)) return any_of(as<BitmapOrPath>(path)->bitmapquals);
  return std::ranges::any_of(
      items<IndexClause>(as<IndexPath>(path)->indexclauses),
      [](const IndexClause* used) { return !is_repeatable(as<Node>(used->rinfo->clause)); });
}

// Makes the index paths afresh: the planner has dropped some by estimates that may be wrong.
Path* find_probe(PlannerInfo* root, RelOptInfo* rel) {
  if (list_length(rel->indexlist) < 2 || rel->baserestrictinfo == NIL) return nullptr;
  for (RestrictInfo* condition : items<RestrictInfo>(rel->baserestrictinfo)) {
    if (may_be_volatile(root, as<Node>(condition->clause))) return nullptr;
  }
  List* paths = std::exchange(rel->pathlist, NIL);
  List* partial_paths = std::exchange(rel->partial_pathlist, NIL);
  create_index_paths(root, rel);
  rel->partial_pathlist = partial_paths;
  for (Path* path : items<Path>(std::exchange(rel->pathlist, paths))) {
    if (path->param_info != nullptr) continue;
    if (Path* probe = as_probe(path); probe != nullptr && !uses_subplan(probe)) return probe;
  }
  return nullptr;
}

double probe_rows(Path* probe) {
  Cost cost = 0;
  Selectivity share = 0;
  cost_bitmap_tree_node(IsA(probe, IndexPath) ? probe : as<BitmapHeapPath>(probe)->bitmapqual,
                        &cost, &share);
  return share * probe->parent->tuples;
}

// The share of the table's rows that its joins keep. Other plans compute no distance for the rest.
double kept_by_joins(PlannerInfo* root, RelOptInfo* rel) {
  double kept = 1;
  for (int i = -1; (i = bms_next_member(root->all_baserels, i)) >= 0;) {
    const RelOptInfo* other = find_base_rel(root, i);
    if (other == rel || bms_overlap(other->relids, rel->top_parent_relids)) continue;
    const ParamPathInfo* joined =
        get_baserel_parampathinfo(root, rel, bms_union(other->relids, rel->lateral_relids));
    kept *= std::min(1.0, joined->ppi_rows * other->rows / rel->rows);
  }
  return std::max(kept, 1 / rel->rows);
}

// Where the planner has no statistics, it assumes that a filter keeps very few rows. If it keeps
// many, the other plans are far slower than this one; if few, this one is not much slower. So such
// a filter counts as keeping a tenth. Returns how many times the planner's estimate that is.
double doubt_about(Selectivity share) {
  for (const double guess : {DEFAULT_EQ_SEL, DEFAULT_MATCHING_SEL}) {
    if (std::abs(share - guess) < 1e-9) return cost::unknown_filter_selectivity / guess;
  }
  return 1;
}

// Sets the filters' time and selectivity. Returns the factor by which it raised the planner's.
double estimate_filters(PlannerInfo* root, const Path& path, ScanPlan& plan) {
  const RelOptInfo* rel = path.parent;
  const auto share_of = [&](List* conditions) {
    return clauselist_selectivity(root, conditions, static_cast<int>(rel->relid), JOIN_INNER,
                                  nullptr);
  };
  List* filters = NIL;
  double doubt = 1;
  for (RestrictInfo* condition : items<RestrictInfo>(
           list_concat_copy(rel->baserestrictinfo,
                            path.param_info != nullptr ? path.param_info->ppi_clauses : NIL))) {
    if (contains_distance(condition->clause)) continue;
    filters = lappend(filters, condition);
    doubt *= doubt_about(share_of(lappend(NIL, condition)));
  }
  QualCost cost{};
  cost_qual_eval(&cost, filters, root);
  plan.filter_time = time_of(cost.per_tuple);
  const Selectivity share = share_of(filters);
  doubt = std::max(doubt, doubt_about(share));  // a range takes two conditions
  plan.selectivity = doubt * share;
  return doubt;
}

}  // namespace

Rivals find_rivals(PlannerInfo* root, RelOptInfo* rel) {
  Rivals rivals{disable_cost, find_probe(root, rel)};
  for (const Path* path : items<Path>(rel->pathlist)) {
    if (path->param_info == nullptr) {
      rivals.cheapest = std::min(rivals.cheapest, own_cost(path->total_cost));
    }
  }
  return rivals;
}

void estimate(PlannerInfo* root, const IndexOptInfo* index, size_t dims, const Rivals& rivals,
              bool has_threshold, Path& path, ScanPlan& plan) {
  RelOptInfo* rel = path.parent;
  const bool ordered = plan.key_count > 0;
  const double kept = ordered ? kept_by_joins(root, rel) : 1;
  plan.table_rows = std::max(1.0, rel->tuples);
  const double doubt = estimate_filters(root, path, plan);
  const double indexed = std::max(1.0, index->tuples);
  const double matching = std::clamp(plan.selectivity * plan.table_rows, 1.0, indexed);
  plan.selectivity = matching / indexed;
  plan.least_selectivity = plan.selectivity / std::min(doubt, 10.0);
  plan.wants_all = root->tuple_fraction <= 0 && !has_threshold;
  plan.wanted = ordered ? std::max(0.0, root->limit_tuples) / kept : 0;
  if (root->parse->limitCount != nullptr) {
    plan.sort_bound = plan.wanted > 0 ? 2 * plan.wanted + 64 : cost::unknown_limit_sort_rows;
  }

  const double candidate = cost::fetch_time + plan.filter_time;
  double filtering = plan.table_rows * (cost::tuple_time + plan.filter_time);
  if (rivals.probe != nullptr) {
    plan.probe_start_time = time_of(rivals.probe->startup_cost);
    filtering = std::min(filtering, doubt * probe_rows(rivals.probe) * candidate);
  }
  const double own_distance = cost::distance_time(dims, plan.selectivity * kept);
  const double rival_time = filtering + matching * kept * (own_distance + cost::reopen_time(dims));
  // As the inner side of a join, the rival is a comparison with each of the table's rows.
  Cost rival_cost =
      path.param_info != nullptr ? 2 * cpu_operator_cost * rel->rows : rivals.cheapest;
  if (ordered) rival_cost += 10 * cpu_operator_cost * rel->rows * kept;

  const double first = cost::search_start_time + expected_pass_time(index->pages, indexed);
  const double rest = (indexed * candidate + matching * cost::distance_time(dims)) *
                      (has_threshold ? cost::threshold_selectivity : 1) /
                      (root->limit_tuples > 0 ? doubt : 1);
  path.startup_cost = first * rival_cost / rival_time;
  path.total_cost = (first + rest) * rival_cost / rival_time;
}

}  // namespace pgexact::node
