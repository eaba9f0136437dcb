#include "extension/executor/thresholds.h"

#include <algorithm>

namespace pgexact::node {

Thresholds::Thresholds(PlanState& node, const ScoreBounds::Searched& searched) {
  bool is_first = true;
  for (Expr* condition : items<Expr>(node.plan->qual)) {
    const auto* test = as<NullTest>(condition);
    if (IsA(test, NullTest) && test->nulltesttype == IS_NOT_NULL &&
        pg([&] { return equal(test->arg, searched.column); })) {
      requires_value_ = true;
    }
    if (const std::optional<Score> score = pg([&] { return as_score(condition); })) {
      ScoreBounds bounds(*score, searched, node);
      if (bounds.may_use_distance()) {
        tests_.push_back({std::move(bounds), is_first});
        conditions_ = pg([&] { return lappend(conditions_, condition); });
      }
    }
    is_first = is_first && !pg([&] { return contains_distance(condition); });
  }
}

void Thresholds::begin_search(Datum query) {
  for (Test& test : tests_) test.bounds.begin_search(query);
}

void Thresholds::note_verified(bool has_passed) {
  for (Test& test : tests_) test.bounds.learn(has_passed || test.is_first);
}

bool Thresholds::admit(const Interval& distance) {
  return (distance.has_values() || !requires_value_) &&
         std::ranges::all_of(tests_,
                             [&](Test& test) { return test.bounds.at(distance).may_hold(); });
}

}  // namespace pgexact::node
