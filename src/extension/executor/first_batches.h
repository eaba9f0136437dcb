// Finds a search's first candidates, and in the same pass those of the searches predicted to follow
// by a look-ahead node.
//
// Kept batches are looked up by the query's value, so a wrong prediction costs only time. They are
// valid only for one sieve, and for the snapshot of the Passes, which must outlive this.
#pragma once

#include <deque>

#include "extension/executor/query_forecast.h"
#include "extension/index/search/passes.h"
#include "extension/types/values.h"

namespace pgexact::node {

using index::SearchQuery;

class FirstBatches {
 public:
  FirstBatches(const index::Passes& passes, Format format) : passes_(passes), format_(format) {}

  std::optional<SearchQuery> read(NullableDatum value) const {
    return passes_.read(value, format_);
  }

  bool holds(const SearchQuery& query, const std::shared_ptr<const SieveMaker>& sieve) const {
    return sieve == kept_sieve_ && find(query) != kept_.end();
  }
  index::QueryCursor take(const SearchQuery& query, QueryForecast& forecast, size_t expected,
                          const std::shared_ptr<const SieveMaker>& sieve, Placement& placement);

 private:
  struct Kept {
    std::string value;
    index::QueryCursor search;
  };

  std::deque<Kept>::const_iterator find(const SearchQuery& query) const;

  const index::Passes& passes_;
  Format format_;
  std::deque<Kept> kept_;
  std::shared_ptr<const SieveMaker> kept_sieve_;
  Reason kept_reason_{};
  bool has_searched_ = false;
  size_t most_ahead_ = 16;  // grows while predictions come true
};

}  // namespace pgexact::node
