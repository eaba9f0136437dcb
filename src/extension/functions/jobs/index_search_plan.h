// A prepared LATERAL search of a table function's candidates, where those are a plain or filtered
// read of a column that has an exact index.
//
// It runs as the caller and under the caller's snapshot, as the candidates' own query would. Equal
// distances rank in the table's order. It lives within one SPI connection, which close() ends.
#pragma once

#include <functional>
#include <memory>

#include "extension/functions/jobs/query_source.h"
#include "vector/metric.h"
#include "vector/rows.h"

extern "C" {
#include <executor/spi.h>
}

namespace pgexact {

// Of one run.
inline constexpr size_t most_searched_pairs = size_t{1} << 16;

struct IndexSearch {
  const QuerySource& candidates;
  Metric metric;
  Oid schema;  // of pgexact's operators
  size_t k;    // only a guess, with a `max_distance`
  bool excludes_equal_keys = false;
  std::optional<double> max_distance{};
};

struct IndexedRead {
  const char*
      sql;  // the candidates' query, with the row's TID and its partition as further columns
  Oid table;
};

// Empty if that query is of another kind. The result lives in the current memory context.
std::optional<IndexedRead> indexed_read(const IndexSearch& search, const KeyType& key_type);

class IndexSearchPlan {
 public:
  using Found = std::function<void(size_t query, Datum key, double distance)>;

  // The references must outlive this.
  IndexSearchPlan(const IndexSearch& search, const IndexedRead& read, const KeyType& key_type);

  // Of the index's rows; 0 if the planner does without it.
  size_t dims() const { return dims_; }
  // The planner's estimates.
  double matching_share() const { return matching_share_; }
  double matching_rows() const { return matching_rows_; }

  // Gives each query's neighbours in order, or its pairs. The queries are float64, finite and not
  // zero. False, having given none, if there are more than most_searched_pairs.
  bool run(const Rows& queries, std::span<Datum> keys, const Found& found);
  void close();

 private:
  const KeyType& key_type_;
  const IndexSearch& search_;
  SPIPlanPtr plan_ = nullptr;
  size_t dims_ = 0;
  double matching_share_ = 1;
  double matching_rows_ = 0;
};

}  // namespace pgexact
