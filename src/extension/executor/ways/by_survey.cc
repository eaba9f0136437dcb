// Verifies the rows of a shortlist, and returns each once no row that is left may come before it.
#include "extension/executor/ways/way.h"

namespace pgexact::node {
namespace {

class BySurvey final : public Way {
 public:
  BySurvey(SearchRows& rows, const WayChooser& chooser, Survey::Inputs inputs, Groups* groups)
      : rows_(rows),
        chooser_(chooser),
        survey_(std::move(inputs)),
        shortlist_(groups != nullptr
                       ? shortlist_by_group(survey_, *groups)
                       : shortlist_by_score(survey_, rows.ranking.order(), chooser.policy)) {}

  std::optional<Hit> next() override {
    index::Ranking& ranking = rows_.ranking;
    while (const std::optional<uint64_t> first = shortlist_->first_place()) {
      check_interrupts();
      if (ranking.has_rows_before(*first)) break;
      if (shortlist_->is_futile() || ranking.outgrew_work_mem()) {
        successor_ = chooser_.choose_without_index();
        return {};
      }
      const std::optional<ItemPointerData> tid = shortlist_->next();
      candidates_ += tid ? 1 : 0;
      if (!tid || !rows_.fetch_candidate(*tid)) continue;
      if (TupleTableSlot* ranked = rows_.verify_candidate()) ranking.add(ranked);
    }
    return rows_.mark_done(ranking.take());
  }

  std::optional<cost::Step> successor() const override { return successor_; }
  void add_to(ScanCounts& counts) const override {
    counts.passes += survey_.passes();
    counts.surveyed += survey_.rows_surveyed();
    counts.candidates += candidates_;
  }

 private:
  SearchRows& rows_;
  const WayChooser& chooser_;
  Survey survey_;
  std::unique_ptr<Shortlist> shortlist_;
  size_t candidates_ = 0;
  std::optional<cost::Step> successor_;
};

}  // namespace

std::unique_ptr<Way> by_survey(SearchRows& rows, const WayChooser& chooser, Survey::Inputs inputs,
                               Groups* groups) {
  return std::make_unique<BySurvey>(rows, chooser, std::move(inputs), groups);
}

}  // namespace pgexact::node
