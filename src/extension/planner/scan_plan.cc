#include "extension/planner/scan_plan.h"

#include "extension/index/storage/column.h"
#include "extension/pg/expression_safety.h"

extern "C" {
#include <catalog/pg_type.h>
#include <nodes/makefuncs.h>
#include <optimizer/clauses.h>
#include <optimizer/optimizer.h>
#include <optimizer/restrictinfo.h>
}

namespace pgexact::node {
namespace {

constexpr size_t packed_offset = MAXALIGN(VARHDRSZ);

int vector_column_of(const IndexOptInfo* index) {
  const std::span types(index->opcintype, static_cast<size_t>(index->nkeycolumns));
  return static_cast<int>(std::ranges::find_if(types, index::is_vector_class) - types.begin());
}

bool same_for_all_rows(PlannerInfo* root, const RelOptInfo* rel, Expr* expression) {
  return !bms_is_member(static_cast<int>(rel->relid), pull_varnos(root, as<Node>(expression))) &&
         is_repeatable(as<Node>(expression));
}

// Conditions that cannot fail go first, which spares distances. The others keep the order that they
// have without the index, the table's own before a join's, so none sees a row that it would not.
List* order_conditions(const RelOptInfo* rel, const List* conditions) {
  std::array<List*, 3> groups{};
  for (RestrictInfo* condition : items<RestrictInfo>(conditions)) {
    if (condition->pseudoconstant) continue;
    size_t group = list_member_ptr(rel->baserestrictinfo, condition) ? 1 : 2;
    // A parameter may be a subquery that has yet to run.
    if (cannot_fail(as<Node>(condition->clause)) && pull_paramids(condition->clause) == nullptr)
      group = 0;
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
  plan.conditions.fill({1, false});
  List* so_far = NIL;
  double kept = 1;
  for (RestrictInfo* condition : items<RestrictInfo>(conditions)) {
    const auto number = static_cast<size_t>(list_length(so_far));
    if (number == plan.conditions.size()) return;
    so_far = lappend(so_far, condition);
    const double before = std::exchange(
        kept,
        clauselist_selectivity(root, so_far, static_cast<int>(rel->relid), JOIN_INNER, nullptr));
    plan.conditions.at(number) = {
        std::clamp(kept / std::max(before, 1e-12), 1e-9, 1.0),
        list_member(in_bitmap, condition->clause) ||
            predicate_implied_by(lappend(NIL, condition->clause), in_bitmap, false)};
  }
}

Plan* plan_scan(PlannerInfo* root, RelOptInfo* rel, CustomPath* path, List* targets,
                List* conditions, List* children) {
  ScanPlan plan = unpack(path->custom_private);
  const DistanceExpression distance = leading_distance(root, path, plan.column_argument);
  CustomScan* scan = makeNode(CustomScan);
  scan->scan.plan.targetlist = targets;
  conditions = order_conditions(rel, conditions);
  scan->scan.plan.qual = with_predicate(extract_actual_clauses(conditions, false), *index_of(path));
  // The node runs the bitmap's indexes, and reads the table itself.
  const BitmapHeapScan* bitmap =
      plan.has_bitmap ? heap_scan_in(as<Plan>(linitial(children))) : nullptr;
  if (bitmap != nullptr) linitial(children) = bitmap->scan.plan.lefttree;
  if (plan.parallel.workers > 0) drop_result(as<Plan>(llast(children)));
  describe_conditions(root, rel, conditions, bitmap != nullptr ? bitmap->bitmapqualorig : NIL,
                      plan);
  plan.query_is_sure = is_sure_value(root, distance.arguments[1 - plan.column_argument]);
  List* columns = filter_columns_of(index_of(path));
  plan.filter_columns = static_cast<size_t>(list_length(columns));
  plan.has_volatile_conditions = may_be_volatile(root, as<Node>(scan->scan.plan.qual));
  scan->scan.scanrelid = rel->relid;
  scan->flags = path->flags;
  scan->custom_private = lappend(NIL, pack(plan));
  List* expressions =
      list_truncate(list_copy_tail(path->custom_private, 1), static_cast<int>(plan.key_count));
  expressions = list_concat(lcons(distance.call, expressions), columns);
  if (plan.has_join_keys()) expressions = lappend(expressions, llast(path->custom_private));
  scan->custom_exprs = as<List>(copyObjectImpl(expressions));
  scan->custom_plans = children;
  scan->methods = &scan_plan_methods;
  return &scan->scan.plan;
}

}  // namespace

const CustomPathMethods scan_path_methods{"Exact Scan", plan_scan, nullptr};

Const* pack(const ScanPlan& plan) {
  auto* bytes = static_cast<char*>(palloc0(packed_offset + sizeof plan));
  SET_VARSIZE(bytes, packed_offset + sizeof plan);
  memcpy(bytes + packed_offset, &plan, sizeof plan);
  return makeConst(BYTEAOID, -1, InvalidOid, -1, PointerGetDatum(bytes), false, false);
}

const ScanPlan& unpack(const List* custom_private) {
  return *as<ScanPlan>(DatumGetPointer(as<Const>(linitial(custom_private))->constvalue) +
                       packed_offset);
}

List* filter_columns_of(const IndexOptInfo* index) {
  List* columns = NIL;
  for (const TargetEntry* column : items<TargetEntry>(index->indextlist)) {
    if (column->resno != vector_column_of(index) + 1) columns = lappend(columns, column->expr);
  }
  return columns;
}

std::optional<size_t> column_argument(PlannerInfo* root, IndexOptInfo* index,
                                      const DistanceExpression& distance) {
  for (const size_t i : {0U, 1U}) {
    if (match_index_to_operand(as<Node>(distance.arguments[i]), vector_column_of(index), index) &&
        same_for_all_rows(root, index->rel, distance.arguments[1 - i])) {
      return i;
    }
  }
  return {};
}

std::optional<Threshold> first_threshold(PlannerInfo* root, IndexOptInfo* index, Metric metric,
                                         const List* conditions) {
  for (const RestrictInfo* condition : items<RestrictInfo>(conditions)) {
    const std::optional<Threshold> found = threshold_of(condition->clause);
    if (found && found->distance.metric == metric &&
        column_argument(root, index, found->distance) &&
        same_for_all_rows(root, index->rel, found->limit)) {
      return found;
    }
  }
  return {};
}

IndexOptInfo* index_of(const CustomPath* path) {
  for (IndexOptInfo* index : items<IndexOptInfo>(path->path.parent->indexlist)) {
    if (index->indexoid == unpack(path->custom_private).index) return index;
  }
  elog(ERROR, "could not find the index of an exact scan");
}

// A threshold is looked up afresh, since a partitionwise join rewrites the path's conditions.
DistanceExpression leading_distance(PlannerInfo* root, const CustomPath* path, size_t& column) {
  const ScanPlan& plan = unpack(path->custom_private);
  const ParamPathInfo* joined = path->path.param_info;
  IndexOptInfo* index = index_of(path);
  const List* conditions = joined != nullptr ? joined->ppi_clauses : index->rel->baserestrictinfo;
  const DistanceExpression distance =
      plan.key_count > 0 ? *as_distance(as<Expr>(lsecond(path->custom_private)))
                         : first_threshold(root, index, plan.metric, conditions)->distance;
  column = column_argument(root, index, distance) == 1U ? 1 : 0;
  return distance;
}

}  // namespace pgexact::node
