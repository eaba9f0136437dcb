#include "extension/executor/survey.h"

namespace pgexact::node {

Survey::Survey(ScanContext& scan, const SearchQuery& query)
    : scan_(scan),
      cursor_(scan.open->passes.begin(query.vectors)),
      reaches_score_(!scan.plan.feeds_join && !scan.checks.has_later_conditions()) {
  cursor_.sieve = scan.restriction.sieve();
  restart();
}

void Survey::restart() {
  source_.emplace(scan_.open->passes, cursor_);
  rows_ = {};
  ++scan_.counts.passes;
}

bool Survey::next() {
  TupleTableSlot* slot = scan_.node.ss.ss_ScanTupleSlot;
  while (!rows_.empty() || !(rows_ = source_->next()).empty()) {
    check_interrupts();
    const index::BoundedRow& row = std::exchange(rows_, rows_.subspan(1))[0];
    if (!scan_.thresholds.admit(row.distance) ||
        !scan_.rows->fetch_nearby(row.tid, scan_.snapshot(), slot) ||
        !scan_.checks.passes_filters(slot)) {
      continue;
    }
    ++scan_.counts.surveyed;
    tid_ = row.tid;
    if (scan_.other_index != nullptr)
      scan_.score->set_distance(scan_.plan.other.call, other_distance());
    score_ = scan_.score->for_row(row.distance, reaches_score_);
    return true;
  }
  return false;
}

void Survey::read_other_index() {
  other_bounds_.emplace();
  const Score& score = scan_.score->score();
  const size_t call = scan_.plan.other.call;
  const std::optional<NullableDatum> value =
      scan_.other_query->compute(reaches_score_ && !score.calls()[call].is_guarded);
  const OpenIndex other(scan_.other_index,
                        score.calls()[call].arguments.at(scan_.plan.other.column_argument),
                        index::Hints::none);
  const std::optional<SearchQuery> query = value ? other.first_batches.read(*value) : std::nullopt;
  if (!query) return;
  index::BoundedRows source(other.passes, other.passes.begin(query->vectors));
  for (std::span<const index::BoundedRow> rows; !(rows = source.next()).empty();) {
    for (const auto& [tid, distance] : rows) {
      if (!distance.may_be_nan && !distance.may_be_null)
        other_bounds_->push_back({number_of(tid), distance.least});
    }
  }
  if (!std::ranges::is_sorted(*other_bounds_, {}, &OtherBound::tid))
    std::ranges::sort(*other_bounds_, {}, &OtherBound::tid);
}

Interval Survey::other_distance() {
  if (!other_bounds_) read_other_index();
  const std::vector<OtherBound>& bounds = *other_bounds_;
  const uint64_t tid = number_of(tid_);
  // Both indexes tend to have the table's order.
  if (next_other_ >= bounds.size() || bounds[next_other_].tid != tid)
    next_other_ = static_cast<size_t>(std::ranges::lower_bound(bounds, tid, {}, &OtherBound::tid) -
                                      bounds.begin());
  if (next_other_ == bounds.size() || bounds[next_other_].tid != tid) return Interval::anything();
  const Metric metric = scan_.score->score().calls()[scan_.plan.other.call].metric;
  return {bounds[next_other_++].least, coded_distances(metric).most};
}

}  // namespace pgexact::node
