// Runs a Search as its client, and has the policy review it as it goes.
#include "extension/executor/ways/way.h"
#include "extension/index/search/search.h"

namespace pgexact::node {
namespace {

class ByPasses final : public Way, index::SearchClient {
 public:
  ByPasses(SearchRows& rows, const WayChooser& chooser, FirstBatches& batches,
           const SearchQuery& query, RecallTarget recall, Placement& placement)
      : rows_(rows),
        chooser_(chooser),
        batches_(batches),
        query_(query),
        recall_(recall),
        placement_(placement),
        sieve_(chooser.restriction.sieve()),
        search_({*this, batches.passes(), rows.table.fetcher(), rows.ranking, placement,
                 progress_.counts}) {
    if (recall.is_set()) search_.hold_back(recall.rows);
  }

  std::optional<Hit> next() override { return rows_.mark_done(search_.next()); }
  std::optional<cost::Step> successor() const override {
    return search_.has_fallen_back() ? std::optional(chosen_) : std::nullopt;
  }
  void add_to(ScanCounts& counts) const override {
    counts.passes += progress_.counts.passes;
    counts.candidates += progress_.counts.candidates;
    if (!search_.has_fallen_back()) counts.unvisited += 1 - search_.share_visited();
    counts.skipped += progress_.counts.skipped;
    if (search_.kept()) counts.kept = counts.kept.value_or(0) + *search_.kept();
  }

 private:
  index::QueryCursor first_batch(size_t expected) override {
    return batches_.take(query_, expected, recall_, sieve_, placement_);
  }
  bool first_batch_needs_pass() const override { return !batches_.holds(query_, sieve_); }
  size_t expected_candidates() const override {
    return chooser_.policy.expected_candidates(chooser_.restriction.filters(), progress_);
  }
  bool fetch(ItemPointerData tid) override { return rows_.fetch_candidate(tid); }
  TupleTableSlot* verify() override { return rows_.verify_candidate(); }
  Interval keys_at(const Interval& distances) override { return rows_.scores->keys_at(distances); }
  bool admits(const Interval& distances) override { return rows_.scores->admit(distances); }

  bool falls_back(bool pass_is_next) override {
    progress_.pass_is_next = pass_is_next;
    progress_.can_use_index = !rows_.ranking.outgrew_work_mem();
    if (progress_.can_use_index && !cost::SearchPolicy::is_due_for_review(progress_)) return false;
    progress_.kept = search_.kept();
    const double missing = chooser_.policy.wanted - static_cast<double>(rows_.done.size());
    const bool has_end = missing >= 1 || !rows_.ranking.has_order();
    if (!has_end) {
      progress_.undecided_share = 0;
    } else if (chooser_.policy.should_sample_bounds(progress_)) {
      progress_.undecided_share =
          search_.sample_undecided_share(static_cast<size_t>(std::max(missing, 1.0)));
    }
    chosen_ = chooser_.choose(progress_);
    if (chosen_ != cost::Step::by_index) return true;
    if (chooser_.restriction.sieve() != sieve_)
      search_.set_sieve(sieve_ = chooser_.restriction.sieve());
    return false;
  }

  SearchRows& rows_;
  const WayChooser& chooser_;
  FirstBatches& batches_;
  const SearchQuery& query_;
  RecallTarget recall_;
  Placement& placement_;
  std::shared_ptr<const SieveMaker> sieve_;
  cost::Progress progress_;
  cost::Step chosen_ = cost::Step::by_index;
  index::Search search_;
};

}  // namespace

std::unique_ptr<Way> by_passes(SearchRows& rows, const WayChooser& chooser, FirstBatches& batches,
                               const SearchQuery& query, RecallTarget recall,
                               Placement& placement) {
  return std::make_unique<ByPasses>(rows, chooser, batches, query, recall, placement);
}

}  // namespace pgexact::node
