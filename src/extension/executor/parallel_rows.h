// A scan node's result as the parallel plan without the index gives it.
//
// Most searches never need that plan, so it is set up only when one does. It then becomes one of
// the node's children, which the executor shuts down and the node ends.
#pragma once

#include "extension/planner/scan_plan.h"

namespace pgexact::node {

class ParallelRows {
 public:
  ParallelRows(CustomScanState& node, Plan* plan, int flags)
      : node_(node), plan_(plan), flags_(flags) {}

  // Starts from the first row. If `bound` is not 0, no more rows than that may be taken.
  void begin(size_t bound);
  // The distance is undefined unless ScanPlan::parallel has it.
  std::optional<index::Hit> next();

 private:
  CustomScanState& node_;
  Plan* plan_;
  int flags_;
  PlanState* state_ = nullptr;
  size_t most_rows_ = 0;  // that `state_` can give
};

}  // namespace pgexact::node
