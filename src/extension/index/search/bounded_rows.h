// An index's rows, visible or not, in the order of bounds on a scan's first sort key.
//
// NULL vectors, zero vectors (at NaN) and coded rows come where PostgreSQL sorts them. Rows that a
// threshold rules out never come.
#pragma once

#include "extension/executor/first_batches.h"
#include "extension/executor/thresholds.h"
#include "extension/index/search/candidates.h"

namespace pgexact::node {

class BoundedRows {
 public:
  struct Order {
    DistanceExpression distance;
    bool nulls_first;
  };

  struct Inputs {
    const index::Passes& passes;
    FirstBatches& first_batches;
    Thresholds& thresholds;
    Placement& placement;
    const RowFetcher& rows;
    SearchQuery query;
  };

  BoundedRows(const Inputs& inputs, const Order& order);

  // No row that next() has yet to return sorts before this. Empty if there is no such row.
  std::optional<NullableDatum> bound();

  // After bound(). Whether next() will make a pass, and whether that will be the first.
  bool needs_pass() const;
  bool has_searched() const { return coded_.has_value(); }

  // After bound(). Moves on, perhaps without coming to a row. `expected` is a guess at how many
  // more will be taken.
  std::optional<ItemPointerData> next(size_t expected);
  // Before the row that next() returned is accepted. False if it must not be.
  bool confirm() const { return stages_.back() != Stage::coded || coded_->confirm(); }

 private:
  enum class Stage { nulls, zeros, coded };

  Inputs in_;
  DistanceExpression distance_;
  std::vector<Stage> stages_;  // the current one last
  std::optional<index::Candidates> coded_;
  index::ListedTids nulls_;
  index::ListedTids zeros_;
};

}  // namespace pgexact::node
