// The planner charges other plans nothing for detoasting a vector, which is most of their time. So
// this compares times, and sets the path's cost in that ratio to the cheapest other plan's.
#include "extension/planner/scan_cost.h"

#include <algorithm>

#include "extension/offload/placement.h"
#include "extension/pg/expression_safety.h"
#include "extension/pg/numbers.h"
#include "extension/planner/child_paths.h"
#include "extension/planner/wanted_order.h"

extern "C" {
#include <optimizer/cost.h>
#include <optimizer/optimizer.h>
#include <optimizer/pathnode.h>
#include <utils/selfuncs.h>
}

namespace pgexact::node {
namespace {

// Before version 18, a disabled path has this added to its cost.
Cost own_cost(Cost cost) { return fmod(cost, disable_cost); }

// cpu_tuple_cost sets the planner's scale, unless it is so near 0 that it tells nothing.
double time_of(Cost cost) {
  const bool has_scale = cpu_tuple_cost > DEFAULT_CPU_TUPLE_COST / 1000;
  return own_cost(cost) * cost::tuple_time / (has_scale ? cpu_tuple_cost : DEFAULT_CPU_TUPLE_COST);
}

double listed_rows(Path* bitmap) {
  Cost cost = 0;
  Selectivity share = 0;
  cost_bitmap_tree_node(as<BitmapHeapPath>(bitmap)->bitmapqual, &cost, &share);
  return share * bitmap->parent->tuples;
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

double share_of_parent(PlannerInfo* root, const RelOptInfo* rel) {
  if (!IS_OTHER_REL(rel)) return 1;
  const RelOptInfo* parent = find_base_rel(root, bms_singleton_member(rel->top_parent_relids));
  return std::min(1.0, rel->rows / std::max(1.0, parent->rows));
}

// What the planner assumes where it has no statistics.
bool is_guess(Selectivity share) {
  return std::ranges::any_of(
      std::array{DEFAULT_EQ_SEL, DEFAULT_MATCHING_SEL, DEFAULT_INEQ_SEL, 0.5},
      [&](double guess) { return std::abs(share - guess) < 1e-6; });
}

bool has_parameter(Node* node, void* /*context*/) {
  if (node == nullptr) return false;
  return IsA(node, Param) || IsA(node, SubPlan) ||
         expression_tree_walker(node, compat::callback(has_parameter), nullptr);
}

// Sets the filters' time, and returns the share of the rows that they keep.
double estimate_filters(PlannerInfo* root, const Path& path, ScanPlan& plan) {
  const RelOptInfo* rel = path.parent;
  const auto share_of = [&](List* conditions) {
    return clauselist_selectivity(root, conditions, static_cast<int>(rel->relid), JOIN_INNER,
                                  nullptr);
  };
  List* filters = NIL;
  plan.is_sure = path.param_info == nullptr;
  for (RestrictInfo* condition : items<RestrictInfo>(
           list_concat_copy(rel->baserestrictinfo,
                            path.param_info != nullptr ? path.param_info->ppi_clauses : NIL))) {
    if (contains_distance(condition->clause)) continue;
    filters = lappend(filters, condition);
    auto* clause = as<Node>(condition->clause);
    plan.is_sure = plan.is_sure && !is_guess(share_of(lappend(NIL, condition))) &&
                   !has_parameter(clause, nullptr) && !contain_mutable_functions(clause);
  }
  QualCost cost{};
  cost_qual_eval(&cost, filters, root);
  plan.filter_time = time_of(cost.per_tuple);
  return share_of(filters);
}

// The planner's estimate may be far too low: for a value that it does not know, or from statistics
// that are stale. The other plans are then far slower than this one, which finds its way when it
// runs, and is not much slower if the estimate is right. So this is the share to compare them at.
double share_to_allow_for(PlannerInfo* root, RelOptInfo* rel, double planned,
                          const ScanPlan& plan) {
  if (plan.wants_all || relation_has_unique_index_for(root, rel, NIL, NIL, NIL)) return planned;
  if (!plan.feeds_join) return 1;
  return plan.is_sure ? planned : std::max(planned, cost::unknown_filter_selectivity);
}

// Of the rows, those that a survey will keep for their groups.
double share_of_best(PlannerInfo* root, const ScanExpressions& expressions, double rows) {
  const auto* wanted = as<Const>(estimate_expression_value(root, as<Node>(expressions.group_rows)));
  const double each = IsA(wanted, Const) && !wanted->constisnull
                          ? nearest_double(wanted->constvalue, wanted->consttype)
                          : 3;
  const double groups = estimate_num_groups(root, expressions.groups, rows, nullptr, nullptr);
  return std::min(1.0, 1.2 * groups * std::max(each, 1.0) / rows);
}

}  // namespace

bool is_small_partition(const RelOptInfo* rel, size_t dims) {
  const double each = cost::distance_time(dims, 1) + cost::reopen_time(dims);
  return IS_OTHER_REL(rel) && enable_seqscan && enable_sort &&
         cost::table_scan_time(rel->tuples, rel->pages, each) < cost::node_start_time;
}

Rivals find_rivals(PlannerInfo* root, RelOptInfo* rel) {
  Rivals rivals{disable_cost, find_bitmap(root, rel)};
  for (const Path* path : items<Path>(rel->pathlist)) {
    if (path->param_info == nullptr) {
      rivals.cheapest = std::min(rivals.cheapest, own_cost(path->total_cost));
    }
  }
  return rivals;
}

bool estimate(const ScanOutline& outline, Path& path, ScanPlan& plan) {
  const auto& [root, index, rivals, has_threshold, expressions] = outline;
  const size_t dims = plan.dims;
  RelOptInfo* rel = path.parent;
  const bool ordered = plan.key_count > 0;
  const double kept = ordered && path.param_info == nullptr ? kept_by_joins(root, rel) : 1;
  plan.table_rows = std::max(1.0, rel->tuples);
  plan.table_pages = std::max<double>(1, rel->pages);
  plan.wants_all = root->tuple_fraction <= 0 && !has_threshold && expressions.groups == NIL;
  const double planned = std::max(estimate_filters(root, path, plan), 1 / plan.table_rows);
  const double doubt = share_to_allow_for(root, rel, planned, plan) / planned;
  const double indexed = std::max(1.0, index->tuples);
  const double matching = std::clamp(doubt * planned * plan.table_rows, 1.0, indexed);
  plan.wanted = ordered ? wanted_rows(root) / kept : 0;
  plan.share_of_parent = share_of_parent(root, rel);
  if (root->parse->limitCount != nullptr || plan.wanted > 0) {
    plan.sort_bound = plan.wanted > 0 ? 2 * plan.wanted + 64 : cost::unknown_limit_sort_rows;
  }

  const double candidate = cost::fetch_time + plan.filter_time;
  double filtering = cost::table_scan_time(plan.table_rows, plan.table_pages, plan.filter_time);
  if (rivals.bitmap != nullptr)
    filtering = std::min(filtering, doubt * listed_rows(rivals.bitmap) * candidate);
  // The rival must be the same for each path that could serve the query, or a second would cost
  // less in one than in another. It computes a threshold's distances in its scan, before any join,
  // and other distances above it.
  const double computed = has_threshold ? 1 : kept;
  const double own_distance = cost::distance_time(dims, matching / indexed * computed);
  const double rival_time =
      filtering + matching * computed * (own_distance + cost::reopen_time(dims));
  // As the inner side of a join, the rival is a comparison with each of the table's rows.
  Cost rival_cost =
      path.param_info != nullptr ? 2 * cpu_operator_cost * rel->rows : rivals.cheapest;
  if (!has_threshold) rival_cost += 10 * cpu_operator_cost * rel->rows * kept;

  double first = cost::search_start_time + expected_pass_time(index->pages, indexed, plan.surveys);
  double rest = (indexed * candidate + matching * cost::distance_time(dims)) *
                (has_threshold ? cost::threshold_selectivity : 1) /
                (wanted_rows(root) > 0 ? doubt : 1);
  if (expressions.groups != NIL) {
    const double share = share_of_best(root, expressions, path.rows);
    path.rows = clamp_row_est(path.rows * share);
    first += share * matching * (candidate + cost::distance_time(dims, share));
    rest = 0;
  }
  plan.cost_per_second = rival_cost / rival_time;
  path.startup_cost = first * plan.cost_per_second;
  path.total_cost = (first + rest) * plan.cost_per_second;
  // Rows wait in a queue for their turn, which a threshold's path with no order spares them.
  if (ordered && has_threshold) path.total_cost += cpu_tuple_cost * path.rows;
  // With fewer rows the path would win at any cost.
  return expressions.groups == NIL || first < rival_time || !enable_seqscan;
}

void estimate_keyed(PlannerInfo* root, const RelOptInfo& join, const Path& keys, Path& path,
                    ScanPlan& plan) {
  const double share = std::min(1.0, join.rows / path.rows);
  // The node gives the keys up if they take long, and then does as well as it would without them.
  const double reading = keys.rows * cost::key_time;
  const double finding = filter_columns_of(index_of(as<CustomPath>(&path))) != NIL
                             ? 0
                             : keys.rows * cost::lookup_time + join.rows * cost::listing_time;
  const double spared = plan.wanted * cost::candidates_per_row *
                        (cost::fetch_time + cost::key_time + 2 * cost::lookup_time);
  const bool pays = reading + finding < spared;
  plan.join.seconds = pays ? reading + finding : 0;
  const Cost rest = path.total_cost - path.startup_cost;
  path.startup_cost = (path.startup_cost + plan.join.seconds * plan.cost_per_second) * 0.98;
  path.total_cost = path.startup_cost + rest * (pays ? share : 0.98);
  if (!pays) return;
  // There may be far more keys than the planner expects, so this should beat any plan that starts
  // from them.
  if (root->tuple_fraction > 0 && path.total_cost > keys.total_cost) {
    path.startup_cost *= keys.total_cost / path.total_cost;
    path.total_cost = keys.total_cost;
  }
  path.rows = clamp_row_est(path.rows * share);
  plan.wanted = std::min(plan.wanted, std::max(wanted_rows(root), plan.wanted * share));
}

}  // namespace pgexact::node
