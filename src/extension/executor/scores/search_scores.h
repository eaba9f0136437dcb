// What a scan node's first sort key and its thresholds say about rows at certain distances.
//
// A threshold is a condition that rules rows out by their distance alone. It only tells a search
// where to stop and what to skip: RowChecks still evaluates every condition for each row.
#pragma once

#include <list>

#include "extension/executor/scores/score_bounds.h"

namespace pgexact::node {

class SearchScores {
 public:
  // `score` may be null. What it allocates lives in the current memory context.
  SearchScores(PlanState& node, Expr* score, const List* conditions,
               const ScoreBounds::Searched& searched, bool feeds_join);

  // Call before the others. `query` is detoasted, and thresholds on any other vector are ignored.
  void begin_search(Datum query);
  // A value that runs the user's code is computed only once a row has reached it.
  void note_verified(bool has_passed);

  // Whether a row at such a distance can pass.
  bool admit(const Interval& distance);
  // The first sort keys of such rows.
  Interval keys_at(const Interval& distance) { return score_ ? score_->at(distance) : distance; }

  // There must be a score.
  ScoreBounds& score() { return *score_; }
  // For EXPLAIN.
  List* thresholds() const { return conditions_; }

 private:
  struct Test {
    ScoreBounds bounds;
    bool is_first;  // of the conditions that hold a distance, so every verified row reaches it
  };

  std::optional<ScoreBounds> score_;
  bool feeds_join_;
  std::list<Test> tests_;
  List* conditions_ = NIL;
  bool requires_value_ = false;
};

}  // namespace pgexact::node
