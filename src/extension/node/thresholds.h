// The conditions of a scan node that rule rows out by their distance alone.
#pragma once

#include <vector>

#include "extension/node/row_checks.h"

namespace pgexact::node {

class Thresholds {
 public:
  // What it allocates lives in the current memory context.
  Thresholds(PlanState& node, const ScanPlan& plan, const RowChecks& checks);

  // Evaluates the limits. Only thresholds on this query, which is detoasted, will count.
  void begin_search(Datum query);

  // Whether a row at this distance, which may be NaN, can pass.
  bool admit(double distance);
  bool admit_null() const { return caps_.empty() && !requires_value_; }

  // For EXPLAIN.
  List* conditions() const { return conditions_; }

 private:
  struct Cap {
    Threshold threshold;
    ExprState* query;
    ExprState* limit;
    FmgrInfo comparison;
    NullableDatum limit_value;
    bool counts;
  };

  std::optional<Cap> cap_of(Expr* condition, PlanState& node, Metric metric) const;

  const RowChecks& checks_;
  std::vector<Cap> caps_;
  List* conditions_ = NIL;
  bool requires_value_ = false;
};

}  // namespace pgexact::node
