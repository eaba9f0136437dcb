// The conditions of a scan node that rule rows out by their distance alone.
//
// They only tell a search where to stop and what to skip: RowChecks still evaluates every condition
// for each row. Call begin_search() before admit().
#pragma once

#include <list>

#include "extension/executor/score_bounds.h"

namespace pgexact::node {

class Thresholds {
 public:
  // What it allocates lives in the current memory context.
  Thresholds(PlanState& node, const ScoreBounds::Searched& searched);

  // Thresholds on any vector but `query`, which is detoasted, are ignored.
  void begin_search(Datum query);
  // A limit that runs the user's code is computed only once a row has reached its condition.
  void note_verified(bool has_passed);

  // Whether a row at such a distance can pass.
  bool admit(const Interval& distance);

  // For EXPLAIN.
  List* conditions() const { return conditions_; }

 private:
  struct Test {
    ScoreBounds bounds;
    bool is_first;  // of the conditions that hold a distance
  };

  std::list<Test> tests_;
  List* conditions_ = NIL;
  bool requires_value_ = false;
};

}  // namespace pgexact::node
