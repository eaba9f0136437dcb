#include "extension/executor/thresholds.h"

#include <algorithm>

#include "extension/pg/expression_safety.h"

extern "C" {
#include <optimizer/optimizer.h>
#include <utils/datum.h>
}

namespace pgexact::node {
namespace {

bool is_constant(Expr* expression) {
  return !contain_var_clause(as<Node>(expression)) && is_repeatable(as<Node>(expression));
}

}  // namespace

Thresholds::Thresholds(PlanState& node, const ScanPlan& plan, const RowChecks& checks)
    : checks_(checks), executor_(node.state) {
  bool follows_distance = false;
  for (Expr* condition : items<Expr>(node.plan->qual)) {
    const auto* test = as<NullTest>(condition);
    if (IsA(test, NullTest) && test->nulltesttype == IS_NOT_NULL &&
        pg([&] { return equal(test->arg, checks.column()); })) {
      requires_value_ = true;
    }
    if (const std::optional<Cap> cap = pg([&] { return cap_of(condition, node, plan.metric); })) {
      caps_.emplace_back(*cap).is_guarded = follows_distance;
      conditions_ = pg([&] { return lappend(conditions_, condition); });
    }
    follows_distance = follows_distance || pg([&] { return contains_distance(condition); });
  }
}

std::optional<Thresholds::Cap> Thresholds::cap_of(Expr* condition, PlanState& node,
                                                  Metric metric) const {
  const std::optional<Threshold> found = threshold_of(condition);
  if (!found || found->distance.metric != metric || !is_constant(found->limit)) return {};
  const auto [first, second] = found->distance.arguments;
  Expr* query = equal(first, checks_.column()) ? second : first;
  if (!is_constant(query) || !equal(query == first ? second : first, checks_.column())) return {};
  Cap cap{*found, ExecInitExpr(query, &node), ExecInitExpr(found->limit, &node), {}, {}, false,
          false};
  fmgr_info(found->comparison, &cap.comparison);
  return cap;
}

bool Thresholds::is_ready(const Cap& cap) const {
  return is_evaluated(executor_, cap.query->expr) && is_evaluated(executor_, cap.limit->expr);
}

bool Thresholds::need_evaluating() const {
  return std::ranges::any_of(caps_, [&](const Cap& cap) { return !is_ready(cap); });
}

// Queries are compared by value, since a subquery written twice makes two parameters.
void Thresholds::begin_search(Datum query) {
  query_ = query;
  for (Cap& cap : caps_) cap.applies = false;
  evaluate([&](const Cap& cap) { return !cap.is_guarded || is_ready(cap); });
  has_waiting_ = true;
}

void Thresholds::note_passing_row() {
  if (!std::exchange(has_waiting_, false)) return;
  evaluate([](const Cap& cap) { return cap.is_guarded && !cap.applies; });
}

void Thresholds::evaluate(const std::function<bool(const Cap&)>& is_due) {
  for (Cap& cap : caps_) {
    if (!is_due(cap)) continue;
    const NullableDatum own = checks_.evaluate(cap.query);
    cap.applies = !own.isnull && pg([&] {
      return datumIsEqual(PointerGetDatum(PG_DETOAST_DATUM(own.value)), query_, false, -1);
    });
    if (cap.applies) cap.limit_value = checks_.evaluate(cap.limit);
  }
}

bool Thresholds::admit(double distance) {
  return std::ranges::all_of(caps_, [&](Cap& cap) {
    if (!cap.applies) return true;
    if (cap.limit_value.isnull) return false;
    std::array sides{Float8GetDatum(cap.threshold.distance.at(distance)), cap.limit_value.value};
    if (cap.threshold.limit_first) std::swap(sides[0], sides[1]);
    return DatumGetBool(pg([&] { return FunctionCall2(&cap.comparison, sides[0], sides[1]); }));
  });
}

}  // namespace pgexact::node
