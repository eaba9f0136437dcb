#include "extension/executor/scores/search_scores.h"

namespace pgexact::node {

SearchScores::SearchScores(PlanState& node, Expr* score, const List* conditions,
                           const ScoreBounds::Searched& searched, bool feeds_join)
    : feeds_join_(feeds_join) {
  if (score != nullptr) score_.emplace(pg([&] { return as_score(score); }).value(), searched, node);
  bool is_first = true;
  for (Expr* condition : items<Expr>(conditions)) {
    if (pg([&] { return rejects_null(condition, searched.column); })) requires_value_ = true;
    if (const std::optional<Score> test = pg([&] { return as_score(condition); })) {
      ScoreBounds bounds(*test, searched, node);
      if (bounds.may_use_distance()) {
        tests_.push_back({std::move(bounds), is_first});
        conditions_ = pg([&] { return lappend(conditions_, condition); });
      }
    }
    is_first = is_first && !pg([&] { return contains_distance(condition); });
  }
}

void SearchScores::begin_search(Datum query) {
  for (Test& test : tests_) test.bounds.begin_search(query);
  if (score_) score_->begin_search(query);
}

void SearchScores::note_verified(bool has_passed) {
  for (Test& test : tests_) test.bounds.learn(has_passed || test.is_first);
  if (score_ && has_passed) score_->learn(!feeds_join_);
}

bool SearchScores::admit(const Interval& distance) {
  return (distance.has_values() || !requires_value_) &&
         std::ranges::all_of(tests_,
                             [&](Test& test) { return test.bounds.at(distance).may_hold(); });
}

}  // namespace pgexact::node
