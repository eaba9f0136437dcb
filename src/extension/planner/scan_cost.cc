// The planner charges other plans nothing for detoasting a vector, which is most of their time. So
// this compares times, and sets the path's cost in that ratio to the cheapest other plan's.
#include "extension/planner/scan_cost.h"

#include "extension/expressions/json_access.h"
#include "extension/offload/placement.h"
#include "extension/pg/numbers.h"
#include "extension/planner/child_paths.h"
#include "extension/planner/wanted_order.h"

namespace pgexact::node {
namespace {

// What the planner charges a top-N sort for each row, in comparisons.
constexpr double sort_comparisons = 10;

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
  return clamp_row_est(share * bitmap->parent->tuples);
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

// The path's conditions that hold no distance.
List* filters_of(const Path& path) {
  List* filters = NIL;
  for (RestrictInfo* condition : items<RestrictInfo>(
           list_concat_copy(path.parent->baserestrictinfo,
                            path.param_info != nullptr ? path.param_info->ppi_clauses : NIL))) {
    if (!contains_distance(condition->clause)) filters = lappend(filters, condition);
  }
  return filters;
}

// Whether the planner lacks a filter's value, or has used one of its default selectivities.
bool is_guessed(const RestrictInfo* filter) {
  const auto is_default = [&](double share) { return std::abs(filter->norm_selec - share) < 1e-6; };
  return std::ranges::any_of(
             std::array{DEFAULT_EQ_SEL, DEFAULT_MATCHING_SEL, DEFAULT_INEQ_SEL, 0.5}, is_default) ||
         contain_mutable_functions(as<Node>(filter->clause)) ||
         any_node(filter->clause,
                  [](Node* node) { return IsA(node, Param) || IsA(node, SubPlan); });
}

// The planner's estimate may be far too low: for a value that it does not know, or from stale
// statistics. Other plans are then far slower than the node, which finds its way when it runs, and
// is not much slower if the estimate is right. So this is the share to compare them at.
double share_to_allow_for(const ScanOutline& outline, const Path& path, List* filters,
                          double planned, const ScanPlan& plan) {
  if (plan.wants_all || relation_has_unique_index_for(outline.root, path.parent, NIL, NIL, NIL))
    return planned;
  const bool runs_once = outline.outer_rows <= 1;
  if (runs_once && !plan.feeds_join) return 1;
  const bool is_sure = !(runs_once && path.param_info != nullptr) &&
                       std::ranges::none_of(items<RestrictInfo>(filters), is_guessed);
  return is_sure ? planned : std::max(planned, cost::unknown_filter_selectivity);
}

// The node remembers the rows that pass filters which are the same for each search. Under others,
// each search may have to read the table, so no underestimate is allowed for.
bool repays_each_search(const ScanOutline& outline, const cost::SearchPolicy& policy, List* filters,
                        double excess) {
  const RelOptInfo* rel = outline.index->rel;
  List* conditions = extract_actual_clauses(filters, false);
  const bool are_remembered = list_difference_ptr(filters, rel->baserestrictinfo) == NIL &&
                              !contain_mutable_functions(as<Node>(conditions)) &&
                              !contain_subplans(as<Node>(conditions));
  const double listed =
      outline.rivals.bitmap != nullptr ? listed_rows(outline.rivals.bitmap) : INFINITY;
  cost::Filters known;
  double rows = policy.model.rows;
  for (RestrictInfo* filter : items<RestrictInfo>(filters)) {
    double share = clause_selectivity(outline.root, as<Node>(filter), static_cast<int>(rel->relid),
                                      JOIN_INNER, nullptr);
    if (are_remembered) share *= std::exchange(excess, 1);
    rows *= share;
    known.each.push_back({.planned_share = share,
                          .is_sifted = filter_columns_named(outline.index, filter->clause) > 0,
                          .is_listed = are_remembered});
  }
  if (are_remembered ? filters != NIL : listed < INFINITY)
    known.listed = are_remembered ? rows : listed;
  return policy.searches_beat_pairs(known, outline.outer_rows, listed);
}

// Of the rows, those that a survey will keep for their groups.
double share_of_best(PlannerInfo* root, const ScanExpressions& expressions, double rows) {
  const auto* wanted = as<Const>(estimate_expression_value(root, as<Node>(expressions.group_rows)));
  const double each = IsA(wanted, Const) && !wanted->constisnull
                          ? nearest_double(wanted->constvalue, wanted->consttype)
                          : cost::usual_group_rows;
  double groups = estimate_num_groups(root, expressions.groups, rows, nullptr, nullptr);
  // The planner takes a key of a JSON column to have as many values as the column.
  const auto is_key = [](Expr* group) {
    const std::optional<JsonAccess> access = as_json_access(group);
    return access && access->keys != NIL;
  };
  if (std::ranges::all_of(items<Expr>(expressions.groups), is_key))
    groups = std::min<double>(groups, DEFAULT_NUM_DISTINCT);
  return std::min(1.0, cost::contenders_per_row * groups * std::max(each, 1.0) / rows);
}

}  // namespace

cost::SearchModel table_model(const IndexOptInfo& index, size_t dims) {
  return {.dims = dims,
          .rows = std::max(1.0, index.tuples),
          .table_rows = std::max(1.0, index.rel->tuples),
          .table_pages = std::max<double>(1, index.rel->pages)};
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
  const auto& [root, index, rivals, has_threshold, outer_rows, expressions] = outline;
  cost::SearchModel& model = plan.policy.model;
  RelOptInfo* rel = path.parent;
  const bool ordered = plan.key_count > 0;
  const double kept = ordered && path.param_info == nullptr ? kept_by_joins(root, rel) : 1;
  plan.wants_all = root->tuple_fraction <= 0 && !has_threshold && expressions.groups == NIL;
  plan.policy.wanted = ordered ? wanted_rows(root) / kept : 0;
  plan.policy.has_limit = root->parse->limitCount != nullptr;
  model.pass_time = expected_pass_time(index->pages, model.rows, plan.surveys);
  List* filters = filters_of(path);
  QualCost filtering{};
  cost_qual_eval(&filtering, filters, root);
  model.filter_time = time_of(filtering.per_tuple);
  const double planned = std::max(
      clauselist_selectivity(root, filters, static_cast<int>(rel->relid), JOIN_INNER, nullptr),
      1 / model.table_rows);
  const double excess = share_to_allow_for(outline, path, filters, planned, plan) / planned;
  const double matching = std::clamp(excess * planned * model.table_rows, 1.0, model.rows);
  if (outer_rows > 1 && enable_seqscan &&
      !repays_each_search(outline, plan.policy, filters, excess))
    return false;

  // The rival must be the same for each path that could serve the query, or a second would cost
  // less in one than in another. It computes a threshold's distances in its scan, before any join,
  // and other distances above it.
  const double rival_time = model.time_without_node(
      rivals.bitmap != nullptr ? excess * listed_rows(rivals.bitmap) : INFINITY,
      matching * (has_threshold ? 1 : kept));
  // As the inner side of a join, the rival is a comparison with each of the table's rows.
  Cost rival_cost =
      path.param_info != nullptr ? 2 * cpu_operator_cost * rel->rows : rivals.cheapest;
  if (!has_threshold) rival_cost += sort_comparisons * cpu_operator_cost * rel->rows * kept;

  double first = model.time_to_start();
  double rest = model.time_by_index(0, model.rows, matching) *
                (has_threshold ? cost::threshold_selectivity : 1) /
                (wanted_rows(root) > 0 ? excess : 1);
  if (expressions.groups != NIL) {
    const double share = share_of_best(root, expressions, path.rows);
    path.rows = clamp_row_est(path.rows * share);
    first += model.time_from_listed_rows(share * matching, share * matching);
    rest = 0;
  }
  plan.cost_per_second = rival_cost / rival_time;
  path.startup_cost = first * plan.cost_per_second;
  path.total_cost = (first + rest) * plan.cost_per_second;
  // A path for groups returns fewer rows, and so would win at any cost.
  return expressions.groups == NIL || first < rival_time || !enable_seqscan;
}

// The node gives the keys up if they take long, and then does as well as it would without them.
void estimate_keyed(PlannerInfo* root, const RelOptInfo& join, const Path& keys, Path& path,
                    ScanPlan& plan) {
  cost::SearchPolicy& policy = plan.policy;
  const std::optional<double> seconds = policy.time_for_join_keys(
      keys.rows, join.rows,
      plan.join.is_per_row || filter_columns_of(index_of(as<CustomPath>(&path))) != NIL);
  const double share = seconds ? std::min(1.0, join.rows / path.rows) : 1;
  policy.join_key_time = seconds.value_or(0);
  policy.wanted = std::min(policy.wanted, std::max(wanted_rows(root), policy.wanted * share));
  const Cost rest = (path.total_cost - path.startup_cost) * share;
  path.startup_cost += policy.join_key_time * plan.cost_per_second;
  path.startup_cost *= cost::keyed_discount;
  path.total_cost = path.startup_cost + rest * cost::keyed_discount;
  path.rows = clamp_row_est(path.rows * share);
  // There may be far more keys than the planner expects, so this must beat any plan that starts
  // from them.
  if (seconds && root->tuple_fraction > 0 && path.total_cost > keys.total_cost) {
    path.startup_cost *= keys.total_cost / path.total_cost;
    path.total_cost = keys.total_cost;
  }
}

}  // namespace pgexact::node
