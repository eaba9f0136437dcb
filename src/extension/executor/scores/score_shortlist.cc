// The shortlist of a blended score. Each survey keeps a batch of the most promising rows.

#include "extension/executor/scores/survey.h"

namespace pgexact::node {
namespace {

class ScoreShortlist final : public Shortlist {
 public:
  ScoreShortlist(Survey& survey, SortOrder order, const cost::SearchPolicy& policy)
      : survey_(survey), order_(order), policy_(policy), wanted_(policy.shortlist_size(0)) {}

  std::optional<uint64_t> first_place() const override {
    return is_spent() ? limit_ : batch_[taken_].place;
  }
  bool is_futile() const override {
    return is_spent() && taken_ > 0 && !cost::SearchPolicy::is_worth_surveying(wanted_, rows_);
  }

  std::optional<ItemPointerData> next() override {
    if (!is_spent()) return item_pointer(tid_in(batch_[taken_++].tid));
    refill();
    return {};
  }

 private:
  struct Entry {
    uint64_t place;
    uint64_t tid;
  };

  bool is_spent() const { return taken_ == batch_.size(); }

  // An input may have become known since the last survey, so rows are skipped by their TIDs.
  void refill() {
    if (taken_ > 0) survey_.restart();
    for (const Entry& entry : batch_) done_.push_back(entry.tid);
    std::ranges::sort(done_);
    batch_.clear();
    limit_.reset();
    taken_ = 0;
    const size_t surveyed_before = survey_.rows_surveyed();
    const std::function is_too_late = [&](const Interval& score) {
      return limit_ && order_.first_place(score) >= *limit_;
    };
    while (survey_.next(is_too_late)) {
      const Entry entry{order_.first_place(survey_.score()), number_of(survey_.tid())};
      if ((limit_ && entry.place >= *limit_) || std::ranges::binary_search(done_, entry.tid))
        continue;
      batch_.push_back(entry);
      if (batch_.size() < 2 * wanted_) continue;
      const auto end = batch_.begin() + static_cast<ptrdiff_t>(wanted_);
      std::ranges::nth_element(batch_, end, {}, &Entry::place);
      limit_ = end->place;
      batch_.resize(wanted_);
    }
    rows_ = survey_.rows_surveyed() - surveyed_before;
    std::ranges::sort(batch_, {}, &Entry::place);
    wanted_ = policy_.shortlist_size(wanted_);
  }

  Survey& survey_;
  SortOrder order_;
  const cost::SearchPolicy& policy_;
  size_t wanted_;
  size_t rows_ = 0;  // that the last survey visited
  std::vector<Entry> batch_;
  size_t taken_ = 0;
  std::optional<uint64_t> limit_ = 0;  // on the places of the rows that no batch has had, if any
  std::vector<uint64_t> done_;
};

}  // namespace

std::unique_ptr<Shortlist> shortlist_by_score(Survey& survey, SortOrder order,
                                              const cost::SearchPolicy& policy) {
  return std::make_unique<ScoreShortlist>(survey, order, policy);
}

}  // namespace pgexact::node
