#include "extension/node/row_checks.h"

extern "C" {
#include <catalog/pg_type.h>
#include <nodes/makefuncs.h>
#include <optimizer/optimizer.h>
}

namespace pgexact::node {
namespace {

// A scan has no inner child, so expressions read the known values from that place.
constexpr int distance_column = 2;

Node* known_value(Expr* like, int column) {
  const Node* node = as<Node>(like);
  return as<Node>(makeVar(INNER_VAR, static_cast<AttrNumber>(column + 1), exprType(node),
                          exprTypmod(node), exprCollation(node), 0));
}

Node* with_known_distance(Node* node, void* call) {
  if (node == nullptr || IsA(node, SubPlan)) return node;
  if (equal(node, call)) return known_value(as<Expr>(call), distance_column);
  return expression_tree_mutator(node, compat::callback(with_known_distance), call);
}

List* as_targets(const List* expressions) {
  List* targets = NIL;
  for (Expr* expression : items<Expr>(expressions)) {
    const auto number = static_cast<AttrNumber>(list_length(targets) + 1);
    targets = lappend(targets, makeTargetEntry(expression, number, nullptr, false));
  }
  return targets;
}

}  // namespace

RowChecks::RowChecks(ScanState& node, const ScanPlan& plan)
    : node_(node), context_(node.ps.ps_ExprContext) {
  pg([&] {
    PlanState* parent = &node.ps;
    const auto* scan = as<CustomScan>(parent->plan);
    auto* call = as<Expr>(linitial(scan->custom_exprs));
    const auto rewritten = [&](List* list) {
      return as<List>(with_known_distance(as<Node>(list), call));
    };
    const std::span<Expr* const> arguments = items<Expr>(arguments_of(call));
    column_ = arguments[plan.column_argument];
    Expr* query = arguments[1 - plan.column_argument];
    column_value_ = ExecInitExpr(column_, parent);
    query_ = ExecInitExpr(query, parent);

    known_ = ExecInitExtraTupleSlot(
        parent->state, ExecTypeFromExprList(lappend(lappend(lappend(NIL, column_), query), call)),
        &TTSOpsVirtual);
    context_->ecxt_innertuple = ExecStoreAllNullTuple(known_);
    auto* on_known = as<Expr>(copyObjectImpl(call));
    List* known_arguments = arguments_of(on_known);
    known_arguments->elements[plan.column_argument].ptr_value = known_value(column_, 0);
    known_arguments->elements[1 - plan.column_argument].ptr_value = known_value(query, 1);
    distance_ = ExecInitExpr(on_known, parent);

    List* conditions = scan->scan.plan.qual;
    int filters = 0;
    while (filters < list_length(conditions) &&
           !contains_measure(as<Expr>(list_nth(conditions, filters)))) {
      ++filters;
    }
    volatile_ = contain_volatile_functions(as<Node>(conditions));
    filters_ = ExecInitQual(list_truncate(list_copy(conditions), filters), parent);
    other_conditions_ = ExecInitQual(rewritten(list_copy_tail(conditions, filters)), parent);

    Expr* tid = tid_of(scan->scan.scanrelid);
    List* ranked =
        as_targets(rewritten(lappend(lappend(list_copy_tail(scan->custom_exprs, 1), call), tid)));
    ranked_ = ExecInitExtraTupleSlot(parent->state, ExecTypeFromTL(ranked), &TTSOpsVirtual);
    ranking_ = ExecBuildProjectionInfo(ranked, context_, ranked_, parent, nullptr);
    output_ = ExecBuildProjectionInfo(rewritten(scan->scan.plan.targetlist), context_,
                                      parent->ps_ResultTupleSlot, parent,
                                      node.ss_ScanTupleSlot->tts_tupleDescriptor);
  });
}

NullableDatum RowChecks::evaluate(ExprState* expression) const {
  NullableDatum result{};
  pg([&] { result.value = ExecEvalExprSwitchContext(expression, context_, &result.isnull); });
  return result;
}

void RowChecks::set_query(NullableDatum query) {
  known_->tts_values[1] = query.value;
  known_->tts_isnull[1] = query.isnull;
}

bool RowChecks::passes_filters(TupleTableSlot* row) {
  context_->ecxt_scantuple = row;
  const bool passes = pg([&] {
    ResetExprContext(context_);
    return ExecQual(filters_, context_);
  });
  if (!passes) InstrCountFiltered1(&node_, 1);
  return passes;
}

TupleTableSlot* RowChecks::verify() {
  const InContext for_row(context_->ecxt_per_tuple_memory);
  const NullableDatum stored = evaluate(column_value_);
  known_->tts_isnull[0] = stored.isnull;
  if (!stored.isnull && !known_->tts_isnull[1]) known_->tts_values[0] = toast_.fetch(stored.value);
  return pg([&]() -> TupleTableSlot* {
    bool is_null = false;
    known_->tts_values[distance_column] = ExecEvalExpr(distance_, context_, &is_null);
    known_->tts_isnull[distance_column] = is_null;
    if (ExecQual(other_conditions_, context_)) return ExecProject(ranking_);
    InstrCountFiltered1(&node_, 1);
    return nullptr;
  });
}

Hit RowChecks::hit_of(TupleTableSlot* ranked) const {
  pg([&] { slot_getallattrs(ranked); });
  const int last = ranked_columns()->natts - 1;
  return {*as<ItemPointerData>(DatumGetPointer(ranked->tts_values[last])),
          {ranked->tts_values[last - 1], ranked->tts_isnull[last - 1]}};
}

TupleTableSlot* RowChecks::project(TupleTableSlot* row, NullableDatum distance) {
  context_->ecxt_scantuple = row;
  known_->tts_values[distance_column] = distance.value;
  known_->tts_isnull[distance_column] = distance.isnull;
  return pg([&] {
    ResetExprContext(context_);
    return ExecProject(output_);
  });
}

}  // namespace pgexact::node
