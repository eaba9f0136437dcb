#include "extension/executor/scores/survey.h"

namespace pgexact::node {

void Survey::restart() {
  source_.emplace(in_.passes, in_.cursor);
  rows_ = {};
  ++passes_;
}

// A row is not fetched if its distances alone put it too late.
bool Survey::next(const std::function<bool(const Interval&)>& is_too_late) {
  ScoreBounds& bounds = in_.scores.score();
  while (!rows_.empty() || !(rows_ = source_->next()).empty()) {
    check_interrupts();
    const index::BoundedRow& row = std::exchange(rows_, rows_.subspan(1))[0];
    if (!in_.scores.admit(row.distance)) continue;
    tid_ = row.tid;
    const auto bound_score = [&] {
      if (in_.second != nullptr) bounds.set_distance(in_.second->call, second_distance());
      score_ = bounds.for_row(row.distance, in_.reaches_score);
    };
    const bool is_early = rows_surveyed_ > 0 && is_too_late && !bounds.reads_row();
    if (is_early) bound_score();
    if (is_early && is_too_late(score_)) {
      ++rows_surveyed_;
      continue;
    }
    if (!in_.table.fetch_nearby(row.tid) || !in_.checks.passes_filters(in_.table.row())) continue;
    ++rows_surveyed_;
    if (!is_early) bound_score();
    return true;
  }
  return false;
}

void Survey::read_second_index() {
  second_bounds_.emplace();
  SecondIndex& second = *in_.second;
  const bool is_guarded = in_.scores.score().score().calls()[second.call].is_guarded;
  const std::optional<NullableDatum> value = second.query.compute(in_.reaches_score && !is_guarded);
  const index::IndexReader reader(second.index);
  index::Passes passes(reader);
  const std::optional<index::SearchQuery> query =
      value ? passes.read(*value, query_format(second.index, second.column)) : std::nullopt;
  if (!query) return;
  index::BoundedRows source(passes, passes.begin(query->vectors));
  for (std::span<const index::BoundedRow> rows; !(rows = source.next()).empty();) {
    for (const auto& [tid, distance] : rows) {
      if (!distance.may_be_nan && !distance.may_be_null)
        second_bounds_->push_back({number_of(tid), distance.least, distance.most});
    }
  }
  if (!std::ranges::is_sorted(*second_bounds_, {}, &SecondBound::tid))
    std::ranges::sort(*second_bounds_, {}, &SecondBound::tid);
}

Interval Survey::second_distance() {
  if (!second_bounds_) read_second_index();
  const std::vector<SecondBound>& bounds = *second_bounds_;
  const uint64_t tid = number_of(tid_);
  // Both indexes tend to have the table's order.
  if (next_second_ >= bounds.size() || bounds[next_second_].tid != tid) {
    next_second_ = static_cast<size_t>(
        std::ranges::lower_bound(bounds, tid, {}, &SecondBound::tid) - bounds.begin());
  }
  if (next_second_ == bounds.size() || bounds[next_second_].tid != tid) return Interval::anything();
  const SecondBound& found = bounds[next_second_++];
  return {found.least, found.most};
}

}  // namespace pgexact::node
