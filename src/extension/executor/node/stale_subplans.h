// Makes a scan rebuild its hashed SubPlans after their parameters change.
//
// Each partition's scan has its own hash table for a subquery, but they share the flag that asks
// for a rebuild, and the first to rebuild clears it. Under a Merge Append the scans take turns, so
// one that has not needed its table yet would miss the flag. This raises it again for each turn.
#pragma once

#include "extension/planner/nodes.h"

namespace pgexact::node {

class StaleSubplans {
 public:
  // Call when the node is rescanned.
  void note(const PlanState& node);

  // Call around each turn in which the node evaluates expressions.
  void begin_turn();
  void end_turn();

 private:
  struct Stale {
    PlanState* subquery;
    bool raised_here;
  };

  std::vector<Stale> stale_;
};

}  // namespace pgexact::node
