#include "extension/planner/scan_plan.h"

#include "extension/index/am/methods.h"
#include "extension/index/storage/column.h"
#include "extension/planner/unused_index.h"

namespace pgexact::node {
namespace {

int vector_place_of(const IndexOptInfo* index) {
  const std::span types(index->opcintype, static_cast<size_t>(index->nkeycolumns));
  return static_cast<int>(std::ranges::find_if(types, index::is_vector_class) - types.begin());
}

bool same_for_all_rows(PlannerInfo* root, const RelOptInfo* rel, Expr* expression) {
  return !bms_is_member(static_cast<int>(rel->relid), pull_varnos(root, as<Node>(expression))) &&
         is_repeatable(expression);
}

// Conditions that cannot fail go first, which spares distances. The others keep the order that they
// have without the index, the table's own before a join's, so none sees a row that it would not.
List* order_conditions(const RelOptInfo* rel, const List* conditions) {
  std::array<List*, 3> groups{};
  for (RestrictInfo* condition : items<RestrictInfo>(conditions)) {
    if (condition->pseudoconstant) continue;
    size_t group = list_member_ptr(rel->baserestrictinfo, condition) ? 1 : 2;
    // A parameter may be a subquery that has yet to run.
    if (cannot_fail(condition->clause) && pull_paramids(condition->clause) == nullptr) group = 0;
    groups[group] = lappend(groups[group], condition);
  }
  return list_concat(list_concat(groups[0], groups[1]), groups[2]);
}

// A partial index's predicate may follow from a join's conditions alone. A search that finishes
// without the index must then leave out the same rows, whose indexed expression may fail.
List* with_predicate(List* conditions, const IndexOptInfo& index) {
  if (predicate_implied_by(index.indpred, conditions, false)) return conditions;
  return list_concat(conditions, as<List>(copyObjectImpl(index.indpred)));
}

const BitmapHeapScan* heap_scan_in(Plan* plan) {
  while (IsA(plan, Result)) plan = plan->lefttree;
  return as<BitmapHeapScan>(plan);
}

// A condition that names no column puts a Result above the parallel plan's scan, which then lacks
// the TID. The scan node has such a Result above itself, so this one can go.
void drop_result(Plan* gather) {
  Plan*& rows = IsA(gather->lefttree, Sort) ? gather->lefttree->lefttree : gather->lefttree;
  if (!IsA(rows, Result)) return;
  rows->lefttree->targetlist = rows->targetlist;
  rows = rows->lefttree;
}

// `conditions` are RestrictInfos, in the plan's order.
void describe_conditions(PlannerInfo* root, const RelOptInfo* rel, const List* conditions,
                         List* in_bitmap, ScanPlan& plan) {
  List* so_far = NIL;
  double kept = 1;
  for (RestrictInfo* condition : items<RestrictInfo>(conditions)) {
    const auto number = static_cast<size_t>(list_length(so_far));
    if (number == plan.filters.size()) return;
    so_far = lappend(so_far, condition);
    const double before = std::exchange(
        kept,
        clauselist_selectivity(root, so_far, static_cast<int>(rel->relid), JOIN_INNER, nullptr));
    plan.filters.at(number) = {
        std::clamp(kept / std::max(before, 1e-12), 1e-9, 1.0),
        list_member(in_bitmap, condition->clause) ||
            predicate_implied_by(lappend(NIL, condition->clause), in_bitmap, false)};
  }
}

// Of a path with no order. They are looked up afresh, since a partitionwise join rewrites the
// path's conditions.
List* thresholds_of(PlannerInfo* root, const CustomPath* path) {
  const ParamPathInfo* joined = path->path.param_info;
  IndexOptInfo* index = index_of(path);
  const List* conditions = joined != nullptr ? joined->ppi_clauses : index->rel->baserestrictinfo;
  return alternatives_of(first_threshold(root, index, plan_of(path).metric, conditions)->clause);
}

Plan* plan_scan(PlannerInfo* root, RelOptInfo* rel, CustomPath* path, List* targets,
                List* conditions, List* children) {
  ScanPlan plan = plan_of(path);
  for (const IndexOptInfo* index : items<IndexOptInfo>(rel->indexlist)) {
    if (index->indexoid == plan.index || index->indexoid == plan.other.index)
      note_used_index(root, index);
  }
  const DistanceCall distance = leading_call(root, path);
  plan.column_argument = column_argument(root, index_of(path), distance).value_or(0);
  CustomScan* scan = makeNode(CustomScan);
  scan->scan.plan.targetlist = targets;
  conditions = order_conditions(rel, conditions);
  scan->scan.plan.qual = with_predicate(extract_actual_clauses(conditions, false), *index_of(path));
  // The node runs the bitmap's indexes, and reads the table itself.
  const BitmapHeapScan* bitmap =
      plan.has_bitmap ? heap_scan_in(as<Plan>(linitial(children))) : nullptr;
  if (bitmap != nullptr) linitial(children) = bitmap->scan.plan.lefttree;
  if (plan.policy.model.parallel_workers > 0) drop_result(as<Plan>(llast(children)));
  describe_conditions(root, rel, conditions, bitmap != nullptr ? bitmap->bitmapqualorig : NIL,
                      plan);
  plan.query_is_sure = is_sure_value(root, distance.arguments[1 - plan.column_argument]);
  plan.call_is_guarded = distance.is_guarded;
  plan.has_stable_conditions = contain_mutable_functions(as<Node>(scan->scan.plan.qual));
  plan.has_volatile_conditions = may_be_volatile(root, scan->scan.plan.qual);
  scan->scan.scanrelid = rel->relid;
  scan->flags = path->flags;
  scan->custom_private = lappend(NIL, pack(plan));
  ScanExpressions expressions = expressions_of(path);
  if (expressions.call == nullptr && list_length(thresholds_of(root, path)) > 1)
    expressions.alternatives = thresholds_of(root, path);
  expressions.call = distance.call;
  expressions.filter_columns = filter_columns_of(index_of(path));
  scan->custom_exprs = as<List>(copyObjectImpl(expressions.as_list()));
  scan->custom_plans = children;
  scan->methods = &scan_plan_methods;
  return &scan->scan.plan;
}

}  // namespace

const CustomPathMethods scan_path_methods{"Exact Scan", plan_scan, nullptr};

Oid ScanPlan::btree_on(Expr* column) const {
  const auto* plain = as<Var>(without_relabel(column));
  if (!IsA(plain, Var)) return InvalidOid;
  const auto* found = std::ranges::find(btrees, plain->varattno, &Btree::column);
  return found != btrees.end() ? found->index : InvalidOid;
}

ScanExpressions ScanExpressions::in(const List* list) {
  const std::span<void* const> all = items<void>(list);
  return {as<Expr>(all[0]), as<Expr>(all[1]), as<List>(all[2]), as<List>(all[3]), as<Expr>(all[4]),
          as<List>(all[5]), as<Expr>(all[6]), as<Expr>(all[7]), as<List>(all[8])};
}

List* ScanExpressions::as_list() const {
  List* list = NIL;
  for (void* one : std::array<void*, 9>{call, score, keys, filter_columns, join_key, groups,
                                        group_rows, limit, alternatives})
    list = lappend(list, one);
  return list;
}

void set_private(CustomPath& path, const ScanPlan& plan, const ScanExpressions& expressions) {
  path.custom_private = lappend(lappend(NIL, pack(plan)), expressions.as_list());
}

bool is_usable(const IndexOptInfo* index) {
  return index::is_exact_index(*index) && !index->hypothetical &&
         (index->indpred == NIL || index->predOK);
}

bool hides_rows_by_distance(const PlannerInfo* root, const RelOptInfo* rel) {
  return std::ranges::any_of(
      items<RestrictInfo>(rel->baserestrictinfo), [&](const RestrictInfo* one) {
        return one->security_level < root->qual_security_level && contains_distance(one->clause);
      });
}

Expr* vector_column_of(const IndexOptInfo* index) {
  return as<TargetEntry>(list_nth(index->indextlist, vector_place_of(index)))->expr;
}

List* filter_columns_of(const IndexOptInfo* index) {
  List* columns = NIL;
  for (const TargetEntry* column : items<TargetEntry>(index->indextlist)) {
    if (column->resno != vector_place_of(index) + 1) columns = lappend(columns, column->expr);
  }
  return columns;
}

ptrdiff_t filter_columns_named(const IndexOptInfo* index, const void* conditions) {
  return std::ranges::count_if(items<Expr>(filter_columns_of(index)), [&](Expr* column) {
    return any_node(conditions, [&](Node* node) { return equal(node, column); });
  });
}

Format query_format(Relation index, Expr* column) {
  const bool is_array = pg([&] { return without_array_cast(column) != column; });
  return is_array ? Format::array : index::columns_of(index).format;
}

std::optional<size_t> column_argument(PlannerInfo* root, IndexOptInfo* index,
                                      const DistanceCall& call) {
  const std::optional<size_t> column = call.argument_for(vector_column_of(index));
  const bool has_query = column && same_for_all_rows(root, index->rel, call.arguments[1 - *column]);
  return has_query ? column : std::nullopt;
}

std::optional<size_t> indexed_call(PlannerInfo* root, IndexOptInfo* index, Metric metric,
                                   const Score& score, bool descending) {
  for (size_t i = 0; i < score.call_count; ++i) {
    const DistanceCall& call = score.calls()[i];
    const std::optional<size_t> column =
        call.metric == metric ? column_argument(root, index, call) : std::nullopt;
    if (column && (!call.is_guarded || is_plain_code(call.arguments.at(1 - *column))) &&
        score.prefers_near(i, descending))
      return i;
  }
  return {};
}

bool needs_row(PlannerInfo* root, const RelOptInfo* rel, const Score& score) {
  return score.call_count > 1 ||
         std::ranges::any_of(score.inputs(), [&](const Score::Input& input) {
           return !same_for_all_rows(root, rel, input.expression);
         });
}

// A later part of an OR is guarded, so its query vector must run none of the user's code.
RestrictInfo* first_threshold(PlannerInfo* root, IndexOptInfo* index, Metric metric,
                              const List* conditions) {
  for (RestrictInfo* condition : items<RestrictInfo>(conditions)) {
    const auto is_served = [&](Expr* part) {
      std::optional<Threshold> found = threshold_of(part);
      if (found && part != condition->clause) found->score.all_calls[0].is_guarded = true;
      return found && !needs_row(root, index->rel, found->score) &&
             same_for_all_rows(root, index->rel, found->limit) &&
             indexed_call(root, index, metric, found->score, found->is_lower_limit);
    };
    if (std::ranges::all_of(items<Expr>(alternatives_of(condition->clause)), is_served))
      return condition;
  }
  return nullptr;
}

IndexOptInfo* index_of(const CustomPath* path) {
  for (IndexOptInfo* index : items<IndexOptInfo>(path->path.parent->indexlist)) {
    if (index->indexoid == plan_of(path).index) return index;
  }
  elog(ERROR, "could not find the index of an exact scan");
}

DistanceCall leading_call(PlannerInfo* root, const CustomPath* path) {
  if (Expr* call = expressions_of(path).call) {
    DistanceCall distance = *as_distance_call(call);
    distance.is_guarded = plan_of(path).call_is_guarded;
    return distance;
  }
  const std::span<Expr* const> thresholds = items<Expr>(thresholds_of(root, path));
  DistanceCall distance = threshold_of(thresholds[0])->score.calls()[0];
  distance.is_guarded = distance.is_guarded || thresholds.size() > 1;
  return distance;
}

}  // namespace pgexact::node
