// Finds a search's first candidates, and in the same pass those of the searches that a look-ahead
// node predicts will follow.
//
// Kept batches are looked up by the query's value, so a wrong prediction costs only time. They are
// valid only for one sieve, and for the snapshot of the Passes. Those and the node must outlive
// this.
#pragma once

#include <deque>

#include "extension/expressions/early_value.h"
#include "extension/index/search/passes.h"

namespace pgexact::node {

using index::SearchQuery;

class FirstBatches {
 public:
  // `query` is the node's expression for its query vector, whose values have this format.
  FirstBatches(index::Passes& passes, Format format, Expr* query, PlanState& node);

  const index::Passes& passes() const { return passes_; }
  // As Passes::read().
  std::optional<SearchQuery> read(NullableDatum value) { return passes_.read(value, format_); }

  // Whether take() will make no pass.
  bool holds(const SearchQuery& query, const std::shared_ptr<const SieveMaker>& sieve) const {
    return sieve == kept_sieve_ && find(query) != kept_.end();
  }
  // The recall target must be the same for all searches.
  index::QueryCursor take(const SearchQuery& query, size_t expected, RecallTarget recall,
                          const std::shared_ptr<const SieveMaker>& sieve, Placement& placement);

 private:
  struct Kept {
    std::string value;
    index::QueryCursor search;
  };

  std::deque<Kept>::const_iterator find(const SearchQuery& query) const;
  void keep_upcoming(size_t most);

  index::Passes& passes_;
  Format format_;
  EState* executor_;
  Bitmapset* parameters_;  // of the query
  EarlyValue query_;
  std::deque<Kept> kept_;
  std::shared_ptr<const SieveMaker> kept_sieve_;
  Reason kept_reason_{};
  bool has_searched_ = false;
  size_t group_size_ = cost::first_query_group;  // of the next pass
};

}  // namespace pgexact::node
