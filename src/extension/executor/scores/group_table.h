// Numbers the groups of a node's rows, from 0 in the order that they appear.
#pragma once

#include "extension/planner/grouping.h"

namespace pgexact::node {

class GroupTable {
 public:
  // The columns are expressions on the node's scan tuple. What it allocates lives in the current
  // memory context.
  GroupTable(PlanState& node, List* columns, const Grouping& grouping);

  // For the node's scan tuple.
  size_t number_of_row();
  // The memory that the newest group takes.
  size_t last_group_bytes() const { return last_group_bytes_; }
  void clear();

 private:
  ProjectionInfo* projection_ = nullptr;
  MemoryContext memory_ = nullptr;
  TupleHashTable table_ = nullptr;
  size_t count_ = 0;
  size_t last_group_bytes_ = 0;
};

}  // namespace pgexact::node
