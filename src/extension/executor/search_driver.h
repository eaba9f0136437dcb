// Runs one search for the scan node: it supplies the filters, thresholds and sort keys, and watches
// the cost.
//
// When the work ahead looks costlier than the plan without the index, it hands over to a Fallback.
// A scan node runs one at a time. Call close() at the end; after an error, the abort cleans up.
#pragma once

#include "extension/executor/fallback.h"
#include "extension/executor/shortlist.h"
#include "extension/index/search/search.h"

namespace pgexact::node {

class SearchDriver final : index::SearchClient {
 public:
  // What it allocates lives in the current memory context.
  explicit SearchDriver(ScanContext& scan);

  std::optional<Hit> next();

  // Adds this search to the counts, as far as it has come.
  void add_to(ScanCounts& counts) const;
  void close();

 private:
  index::QueryCursor first_batch(size_t expected) override;
  bool first_batch_needs_pass() const override;
  size_t expected_candidates() const override;
  bool fetch(ItemPointerData tid) override;
  TupleTableSlot* verify() override;
  Interval keys_at(const Interval& distances) override {
    return scan_.score ? scan_.score->at(distances) : distances;
  }
  bool admits(const Interval& distances) override { return scan_.thresholds.admit(distances); }
  bool reads_ahead() const override { return found_ < run_until_; }
  bool falls_back(bool pass_is_next) override;

  std::optional<NullableDatum> compute_query();
  void set_query(std::optional<NullableDatum> value);
  std::optional<Hit> next_by_index();
  std::optional<Hit> next_shortlisted();
  void note_refused();
  double time_ahead(double spent) const;
  double time_in_doubt(double spent);
  bool restricts_further(double ahead);
  size_t rows_verified() const { return verified_ + (fallback_ ? fallback_->rows_verified() : 0); }

  ScanContext& scan_;
  const ScanPlan& plan_;
  const index::IndexReader& index_;
  Placement placement_{Operation::index_scan};
  Ways ways_;
  Way way_ = Way::table;  // for a fallback
  bool is_empty_ = false;
  bool skips_nearest_ = false;
  std::optional<SearchQuery> query_;
  // There is one of these two, unless the index cannot help.
  std::optional<index::Search> search_;
  std::unique_ptr<Shortlist> shortlist_;
  bool has_given_up_ = false;
  std::optional<Fallback> fallback_;
  Fallback::Order order_;
  std::vector<ItemPointerData> done_;  // for the fallback to skip

  std::shared_ptr<const SieveMaker> sieve_;
  size_t sifted_since_ = 0;      // candidates, when the sieve was set
  size_t last_found_at_ = 0;     // candidates
  size_t next_sample_at_ = 256;  // candidates
  size_t shortlisted_ = 0;
  size_t verified_ = 0;
  size_t found_ = 0;
  size_t returned_ = 0;
  size_t run_until_;  // how many rows to find before the next is returned
};

}  // namespace pgexact::node
