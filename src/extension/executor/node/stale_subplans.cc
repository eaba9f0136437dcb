#include "extension/executor/node/stale_subplans.h"

namespace pgexact::node {

void StaleSubplans::note(const PlanState& node) {
  for (const SubPlanState* subplan : items<SubPlanState>(node.subPlan)) {
    if (subplan->subplan->useHashTable && subplan->planstate->chgParam != nullptr &&
        std::ranges::count(stale_, subplan->planstate, &Stale::subquery) == 0) {
      stale_.push_back({subplan->planstate, false});
    }
  }
}

void StaleSubplans::begin_turn() {
  for (auto& [subquery, raised_here] : stale_) {
    raised_here = subquery->chgParam == nullptr;
    if (!raised_here) continue;
    const InContext lasting(subquery->state->es_query_cxt);
    const Bitmapset* parameters = subquery->plan->extParam;
    subquery->chgParam = pg([&] { return bms_copy(parameters); });
  }
}

void StaleSubplans::end_turn() {
  std::erase_if(stale_, [](const Stale& one) { return one.subquery->chgParam == nullptr; });
  for (const auto& [subquery, raised_here] : stale_) {
    if (raised_here) bms_free(std::exchange(subquery->chgParam, nullptr));
  }
}

}  // namespace pgexact::node
