#include "extension/node/thresholds.h"

#include <algorithm>

extern "C" {
#include <optimizer/optimizer.h>
#include <utils/datum.h>
}

namespace pgexact::node {
namespace {

bool is_constant(Expr* expression) {
  return !contain_var_clause(as<Node>(expression)) &&
         !contain_volatile_functions(as<Node>(expression));
}

}  // namespace

Thresholds::Thresholds(PlanState& node, const ScanPlan& plan, const RowChecks& checks)
    : checks_(checks) {
  for (Expr* condition : items<Expr>(node.plan->qual)) {
    const auto* test = as<NullTest>(condition);
    if (IsA(test, NullTest) && test->nulltesttype == IS_NOT_NULL &&
        pg([&] { return equal(test->arg, checks.column()); })) {
      requires_value_ = true;
    }
    if (const std::optional<Cap> cap = pg([&] { return cap_of(condition, node, plan.metric); })) {
      caps_.push_back(*cap);
      conditions_ = pg([&] { return lappend(conditions_, condition); });
    }
  }
}

std::optional<Thresholds::Cap> Thresholds::cap_of(Expr* condition, PlanState& node,
                                                  Metric metric) const {
  const std::optional<Threshold> found = threshold_of(condition);
  if (!found || found->measure.metric != metric || !is_constant(found->limit)) return {};
  const auto [first, second] = found->measure.arguments;
  Expr* query = equal(first, checks_.column()) ? second : first;
  if (!is_constant(query) || !equal(query == first ? second : first, checks_.column())) return {};
  Cap cap{*found, ExecInitExpr(query, &node), ExecInitExpr(found->limit, &node), {}, {}, false};
  fmgr_info(found->comparison, &cap.comparison);
  return cap;
}

// Queries are compared by value, since a subquery written twice makes two parameters.
void Thresholds::begin_search(Datum query) {
  for (Cap& cap : caps_) {
    const NullableDatum own = checks_.evaluate(cap.query);
    cap.counts = !own.isnull && pg([&] {
      return datumIsEqual(PointerGetDatum(PG_DETOAST_DATUM(own.value)), query, false, -1);
    });
    if (cap.counts) cap.limit_value = checks_.evaluate(cap.limit);
  }
}

bool Thresholds::admit(double distance) {
  return std::ranges::all_of(caps_, [&](Cap& cap) {
    if (!cap.counts) return true;
    if (cap.limit_value.isnull) return false;
    std::array sides{Float8GetDatum(cap.threshold.measure.at(distance)), cap.limit_value.value};
    if (cap.threshold.limit_first) std::swap(sides[0], sides[1]);
    return DatumGetBool(pg([&] { return FunctionCall2(&cap.comparison, sides[0], sides[1]); }));
  });
}

}  // namespace pgexact::node
