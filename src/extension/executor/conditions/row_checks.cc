#include "extension/executor/conditions/row_checks.h"

#include "extension/types/values.h"
#include "util/stopwatch.h"

namespace pgexact::node {
namespace {

// A scan has no inner child, so the inner slot is free to hold the known values.
constexpr int distance_column = 2;

Node* known_value(Expr* like, int column) {
  return as<Node>(makeVar(INNER_VAR, static_cast<AttrNumber>(column + 1), type_of(like),
                          exprTypmod(as<Node>(like)), exprCollation(as<Node>(like)), 0));
}

Node* with_known_distance(Node* node, void* call) {
  if (node == nullptr || IsA(node, SubPlan)) return node;
  if (equal(node, call)) return known_value(as<Expr>(call), distance_column);
  return expression_tree_mutator(node, compat::callback(with_known_distance), call);
}

// pgvector's own cast takes as long as the rest of verifying a row.
Datum as_real_array(Datum value, Format format) {
  const Vector vector = read_vector(value, format);
  const NewArray array = new_array(Element::float32, std::array{vector.shape.dims});
  vector.store_as(Element::float32, array.elements);
  return array.datum;
}

// Removes and returns the conditions before the first for which `stops` holds.
template <class Stops>
List* take_until(List*& conditions, Stops stops) {
  const std::span<Expr* const> all = items<Expr>(conditions);
  const auto count = static_cast<int>(std::ranges::find_if(all, stops) - all.begin());
  return list_truncate(list_copy(std::exchange(conditions, list_copy_tail(conditions, count))),
                       count);
}

}  // namespace

RowChecks::RowChecks(ScanState& node, const ScanPlan& plan)
    : node_(node), context_(node.ps.ps_ExprContext), volatile_(plan.has_volatile_conditions) {
  pg([&] {
    PlanState* parent = &node.ps;
    const auto* scan = as<CustomScan>(parent->plan);
    const ScanExpressions expressions = ScanExpressions::in(scan->custom_exprs);
    Expr* call = expressions.call;
    const auto rewritten = [&](List* list) {
      return plan.call_is_guarded ? list : as<List>(with_known_distance(as<Node>(list), call));
    };
    keys_ = expressions.keys;
    const std::span<Expr* const> arguments = items<Expr>(arguments_of(call));
    column_ = arguments[plan.column_argument];
    Expr* query = arguments[1 - plan.column_argument];
    column_value_ = ExecInitExpr(without_array_cast(column_), parent);
    query_ = ExecInitExpr(query, parent);

    known_ = ExecInitExtraTupleSlot(
        parent->state, ExecTypeFromExprList(lappend(lappend(lappend(NIL, column_), query), call)),
        &TTSOpsVirtual);
    context_->ecxt_innertuple = ExecStoreAllNullTuple(known_);
    auto* on_known = as<Expr>(copyObjectImpl(call));
    List* known_arguments = arguments_of(on_known);
    known_arguments->elements[plan.column_argument].ptr_value = known_value(column_, 0);
    known_arguments->elements[1 - plan.column_argument].ptr_value = known_value(query, 1);
    if (!plan.call_is_guarded) distance_ = ExecInitExpr(on_known, parent);

    List* conditions = scan->scan.plan.qual;
    for (Expr* filter : items<Expr>(take_until(conditions, contains_distance))) {
      filters_.push_back({ExecInitQual(lappend(NIL, filter), parent)});
    }
    before_distance_ = ExecInitQual(
        take_until(conditions, [&](Expr* condition) { return always_evaluates(condition, call); }),
        parent);
    after_distance_ = ExecInitQual(rewritten(conditions), parent);
    List* output = rewritten(scan->scan.plan.targetlist);
    defers_key_errors_ = plan.feeds_join && equal(output, scan->scan.plan.targetlist);

    Expr* tid = tid_of(scan->scan.scanrelid);
    List* ranked = as_targets(lappend(
        lappend(list_copy(rewritten(expressions.keys)), known_value(call, distance_column)), tid));
    ranked_ = ExecInitExtraTupleSlot(parent->state, ExecTypeFromTL(ranked), &TTSOpsVirtual);
    ranking_ = ExecBuildProjectionInfo(ranked, context_, ranked_, parent, nullptr);
    if (defers_key_errors_ && expressions.keys != NIL) {
      Expr*& first = as<TargetEntry>(linitial(ranked = as<List>(copyObjectImpl(ranked))))->expr;
      first = as<Expr>(makeNullConst(type_of(first), -1, InvalidOid));
    }
    if (defers_key_errors_)
      keyless_ranking_ = ExecBuildProjectionInfo(ranked, context_, ranked_, parent, nullptr);
    output_ = ExecBuildProjectionInfo(output, context_, parent->ps_ResultTupleSlot, parent,
                                      node.ss_ScanTupleSlot->tts_tupleDescriptor);
  });
  if (column_value_->expr != column_)
    cast_from_ = vector_type(pg([&] { return type_of(column_value_->expr); }));
}

NullableDatum RowChecks::evaluate_query() const {
  NullableDatum result{};
  pg([&] { result.value = ExecEvalExprSwitchContext(query_, context_, &result.isnull); });
  return result;
}

void RowChecks::set_query(std::optional<NullableDatum> query) {
  has_query_ = query.has_value();
  known_->tts_values[1] = query ? query->value : 0;
  known_->tts_isnull[1] = query && query->isnull;
}

bool RowChecks::passes(ExprState* conditions) {
  if (conditions == nullptr || pg([&] { return ExecQual(conditions, context_); })) return true;
  InstrCountFiltered1(&node_, 1);
  return false;
}

size_t RowChecks::filters_passed(TupleTableSlot* row) {
  context_->ecxt_scantuple = row;
  ResetExprContext(context_);
  if (filtered_++ >= cost::timed_filter_rows) return run_filters();
  const Stopwatch filtering;
  const size_t passed = run_filters();
  filter_time_ = std::min(filter_time_, filtering.seconds());
  return passed;
}

size_t RowChecks::run_filters() {
  size_t passed = 0;
  for (Filter& filter : filters_) {
    const bool holds = ExecQual(filter.condition, context_);
    filter.reach = std::max(filter.reach, holds ? Reach::start : Reach::failed);
    if (!holds) return passed;
    ++passed;
  }
  if (keys_test_ != nullptr && !keys_test_->keeps(context_)) return passed;
  has_passed_a_row_ = true;
  return passed + 1;
}

bool RowChecks::filters_hold(TupleTableSlot* row) {
  if (filters_passed(row) > filters_.size()) return true;
  InstrCountFiltered1(&node_, 1);
  return false;
}

void RowChecks::forget_rows() {
  for (Filter& filter : filters_) filter = {filter.condition};
  has_passed_a_row_ = false;
}

template <class Function>
void RowChecks::compute_key(bool may_defer_error, Function function) {
  if (may_defer_error) {
    key_failed_ = key_failed_ || !pg_attempt(function);
  } else {
    pg(function);
  }
}

void RowChecks::compute_distance(bool may_defer_error) {
  const auto compute = [&](ExprState* expression, int column) {
    compute_key(may_defer_error, [&] {
      known_->tts_values[column] = ExecEvalExpr(expression, context_, &known_->tts_isnull[column]);
    });
  };
  compute(column_value_, 0);
  if (!has_query_) compute(query_, 1);
  if (!key_failed_ && !known_->tts_isnull[0] && !known_->tts_isnull[1]) {
    const Datum value = toast_.fetch(known_->tts_values[0]);
    known_->tts_values[0] = cast_from_ ? as_real_array(value, cast_from_->format) : value;
  }
  compute(distance_, distance_column);
}

TupleTableSlot* RowChecks::verify() {
  key_failed_ = false;
  if (!passes(before_distance_)) return nullptr;
  const InContext for_row(context_->ecxt_per_tuple_memory);
  if (distance_ != nullptr) compute_distance(defers_key_errors_ && after_distance_ == nullptr);
  if (!passes(after_distance_)) return nullptr;
  const bool may_defer_error =
      defers_key_errors_ && !pg([&] { return awaits_subquery(node_.ps.state, keys_); });
  if (!key_failed_) compute_key(may_defer_error, [&] { ExecProject(ranking_); });
  if (!key_failed_) return ranked_;
  // Under a join the later keys cannot fail.
  known_->tts_isnull[distance_column] = true;
  return pg([&] { return ExecProject(keyless_ranking_); });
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
