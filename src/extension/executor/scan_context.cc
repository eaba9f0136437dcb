#include "extension/executor/scan_context.h"

#include "extension/index/storage/column.h"

namespace pgexact::node {

Format OpenIndex::format_of(Relation index, Expr* column) {
  const bool is_array = pg([&] { return without_array_cast(column) != column; });
  return is_array ? Format::array : index::columns_of(index).format;
}

ScanContext::ScanContext(CustomScanState& state, const ScanPlan& scan_plan, PlanState* bitmap,
                         PlanState* keys)
    : node(state),
      plan(scan_plan),
      expressions(ScanExpressions::in(as<CustomScan>(state.ss.ps.plan)->custom_exprs)),
      checks(state.ss, plan),
      early_query(checks.query(), state.ss.ps),
      forecast(checks.query(), state.ss.ps),
      restriction(state.ss, plan, checks, bitmap, keys),
      thresholds(state.ss.ps, {plan.metric, checks.column(), checks.query()}),
      ranking(std::span(plan.keys).first(plan.key_count), checks.ranked_columns()) {
  PlanState& own = state.ss.ps;
  if (expressions.score != nullptr) {
    score.emplace(pg([&] { return as_score(expressions.score); }).value(),
                  ScoreBounds::Searched{plan.metric, checks.column(), checks.query()}, own);
  }
  if (plan.other.index != InvalidOid)
    other_query.emplace(
        score->score().calls()[plan.other.call].arguments.at(1 - plan.other.column_argument), own);
  if (expressions.groups != NIL) {
    groups.emplace(own, expressions.groups, plan.groups.grouping);
    group_rows.emplace(expressions.group_rows, own);
  }
}

}  // namespace pgexact::node
