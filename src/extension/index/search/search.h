// One search, for the plain index scan and the scan node alike: bound, then verify.
//
// It takes the index's rows in the order of a bound on their first sort key, has its client verify
// each, and queues them. A row leaves the queue once no unverified row's bound is before it. NULL
// vectors and zero vectors (at NaN) come where their keys do.
#pragma once

#include "cost/search_policy.h"
#include "extension/index/search/bounded_rows.h"
#include "extension/index/search/candidates.h"
#include "extension/index/search/ranking.h"

namespace pgexact::index {

// The scan that a search works for. The defaults describe a plain ORDER BY distance.
class SearchClient {
 public:
  virtual ~SearchClient() = default;

  // The query with its first batch. `expected` is a guess at how many candidates will be taken.
  virtual QueryCursor first_batch(size_t expected) = 0;
  virtual bool first_batch_needs_pass() const { return true; }
  virtual size_t expected_candidates() const { return 0; }

  // Whether the snapshot sees a row there, and it passes the conditions that need no distance.
  virtual bool fetch(ItemPointerData tid) = 0;
  // Verifies the fetched row. Returns its slot for the Ranking, or null if a condition rejects it.
  virtual TupleTableSlot* verify() = 0;

  // The first sort keys of rows at such distances.
  virtual Interval keys_at(const Interval& distances) { return distances; }
  // False if no row at such a distance can pass.
  virtual bool admits(const Interval& /*distances*/) { return true; }

  // Whether to stop searching; asked before each candidate or pass. The client then takes over the
  // Ranking, and finishes with a fallback. Otherwise it may set another sieve.
  virtual bool falls_back(bool /*pass_is_next*/) { return false; }
};

class Search {
 public:
  // All of these must outlive the search.
  struct Inputs {
    SearchClient& client;
    const Passes& passes;
    const RowFetcher& rows;
    Ranking& ranking;
    Placement& placement;
    cost::SearchCounts& counts;  // that the search adds to
  };

  explicit Search(const Inputs& inputs);

  // Empty at the end, or when the client falls back.
  std::optional<Hit> next();
  bool has_fallen_back() const { return has_fallen_back_; }

  // For a search whose passes may be approximate, and of which no more than so many rows will be
  // read. It returns none until it has them all, since a later pass may find a nearer row.
  void hold_back(size_t rows) { held_rows_ = rows; }
  double share_visited() const { return coded_ ? coded_->cursor().visited : 0; }

  // These two are as in Candidates. Before the first batch they do nothing.
  std::optional<uint64_t> kept() const { return coded_ ? coded_->kept() : std::nullopt; }
  void set_sieve(std::shared_ptr<const SieveMaker> sieve) {
    if (coded_) coded_->set_sieve(std::move(sieve));
  }

  // By a sample, the share of all rows that must be verified before the queue can give so many. 0
  // if it does not hold as many yet. With no order, it is the share that a threshold may keep.
  double sample_undecided_share(size_t rows);

 private:
  enum class Source { nulls, zeros, coded };

  std::optional<Interval> distances_in(Source source) const;
  std::optional<uint64_t> choose_source();
  bool pass_is_next() const;
  std::optional<ItemPointerData> next_candidate();
  bool is_too_near();

  Inputs in_;
  std::vector<Source> sources_;  // that may have rows left
  Source source_ = Source::coded;
  std::optional<Candidates> coded_;
  std::optional<SlotBounds> slot_bounds_;
  UncodedRows nulls_;
  UncodedRows zeros_;
  bool has_fallen_back_ = false;
  size_t held_rows_ = 1;
};

}  // namespace pgexact::index
