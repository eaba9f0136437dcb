// Finds a search's first candidates, and in the same pass those of the searches that a look-ahead
// says will follow. What it keeps is looked up by the query's value, so a wrong forecast costs time
// and nothing else.
#pragma once

#include <deque>

#include "extension/index/search/passes.h"
#include "extension/types/values.h"

namespace pgexact::node {

struct SearchQuery {
  Datum given;  // as the executor passed it
  Datum plain;  // detoasted
  Vector vector;
};

class FirstBatches {
 public:
  FirstBatches(const index::Passes& passes, Format format) : passes_(passes), format_(format) {}

  // Empty for a value whose distances the index cannot bound: the operator will have to say what
  // they are, or what is wrong. The result lives in the current memory context.
  std::optional<SearchQuery> read(NullableDatum value) const;

  bool holds(const SearchQuery& query) const { return find(query) != kept_.end(); }
  index::QueryCursor take(const SearchQuery& query, size_t expected, Placement& placement);

 private:
  struct Kept {
    std::string value;
    index::QueryCursor search;
  };

  std::deque<Kept>::const_iterator find(const SearchQuery& query) const;

  const index::Passes& passes_;
  Format format_;
  std::deque<Kept> kept_;
  Reason kept_reason_{};
  size_t most_ahead_ = 16;  // grows while forecasts come true
};

}  // namespace pgexact::node
