#include "extension/executor/query_forecast.h"

#include "extension/executor/lookahead.h"

extern "C" {
#include <optimizer/clauses.h>
}

namespace pgexact::node {

QueryForecast::QueryForecast(Expr* query, PlanState& node)
    : executor_(node.state),
      parameters_(pg([&] { return pull_paramids(query); })),
      query_(query, node) {}

std::span<const NullableDatum> QueryForecast::upcoming_values() {
  for (int i = -1; (i = bms_next_member(parameters_, i)) >= 0;) {
    // A statement's own parameters have such numbers too.
    if (i >= list_length(executor_->es_plannedstmt->paramExecTypes)) break;
    varying_ = &executor_->es_param_exec_vals[i];
    const Oid type = list_nth_oid(executor_->es_plannedstmt->paramExecTypes, i);
    const std::span<const NullableDatum> values = upcoming_after(varying_->value, type);
    if (!values.empty() && !varying_->isnull && varying_->execPlan == nullptr) return values;
  }
  return {};
}

std::optional<NullableDatum> QueryForecast::query_for(NullableDatum value) {
  const ParamExecData current = std::exchange(*varying_, {nullptr, value.value, value.isnull});
  const std::optional<NullableDatum> query = query_.compute(false);
  *varying_ = current;
  return query;
}

}  // namespace pgexact::node
