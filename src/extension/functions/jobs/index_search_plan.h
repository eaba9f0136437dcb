// The plan of a search_query(), which runs for some of a table function's queries at a time.
//
// It runs as the caller and under the caller's snapshot, as the candidates' own query would.
// Parallel workers share a long run, if all that the plan calls and reads is safe for them.
#pragma once

#include <functional>

#include "extension/functions/jobs/search_query.h"
#include "vector/rows.h"

namespace pgexact {

// That one execution of the plan may return.
inline constexpr size_t most_searched_pairs = size_t{1} << 16;

class IndexSearchPlan {
 public:
  using Found = std::function<void(size_t query, Datum key, double distance)>;

  // The references must outlive this. The plan lives in the current memory context.
  IndexSearchPlan(const IndexSearch& search, Query* query, const KeyType& key_type);

  // Of the index's rows; 0 if the planner does without it.
  size_t dims() const { return dims_; }
  // The planner's estimates.
  double matching_share() const { return matching_share_; }
  double matching_rows() const { return matching_rows_; }

  // Gives each query's neighbours in order, or its pairs. The queries are dense, finite and not
  // zero. Returns how many it answered, since it stops where they have too many pairs. `found` may
  // be called in parallel mode. `seconds_each` is how long a search has taken so far, or 0.
  size_t run(const Rows& queries, std::span<Datum> keys, double seconds_each, const Found& found);

 private:
  const KeyType& key_type_;
  const IndexSearch& search_;
  PlannedStmt* plan_ = nullptr;
  bool suits_workers_ = false;
  size_t dims_ = 0;
  double matching_share_ = 1;
  double matching_rows_ = 0;
};

}  // namespace pgexact
