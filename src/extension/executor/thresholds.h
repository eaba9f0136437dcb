// The conditions of a scan node that rule rows out by their distance alone.
//
// They only tell a search where to stop: RowChecks still evaluates every condition for each row.
// Call begin_search() before admit(). The RowChecks must outlive this.
#pragma once

#include <functional>
#include <vector>

#include "extension/executor/row_checks.h"

namespace pgexact::node {

class Thresholds {
 public:
  // What it allocates lives in the current memory context.
  Thresholds(PlanState& node, const ScanPlan& plan, const RowChecks& checks);

  // Whether begin_search() would run any of the user's code.
  bool need_evaluating() const;
  // Evaluates the limits. Thresholds on any vector but `query`, which is detoasted, are ignored.
  void begin_search(Datum query);
  // A limit that an earlier threshold guards is evaluated only once a row has passed them all.
  void note_passing_row();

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
    bool is_guarded;
    bool applies;
  };

  std::optional<Cap> cap_of(Expr* condition, PlanState& node, Metric metric) const;
  bool is_ready(const Cap& cap) const;
  void evaluate(const std::function<bool(const Cap&)>& is_due);

  const RowChecks& checks_;
  const EState* executor_;
  Datum query_ = 0;
  bool has_waiting_ = false;
  std::vector<Cap> caps_;
  List* conditions_ = NIL;
  bool requires_value_ = false;
};

}  // namespace pgexact::node
