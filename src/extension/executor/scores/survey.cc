#include "extension/executor/scores/survey.h"

namespace pgexact::node {

void Survey::restart() {
  source_.emplace(in_.passes, in_.cursor);
  rows_ = {};
  ++passes_;
}

bool Survey::next() {
  while (!rows_.empty() || !(rows_ = source_->next()).empty()) {
    check_interrupts();
    const index::BoundedRow& row = std::exchange(rows_, rows_.subspan(1))[0];
    if (!in_.scores.admit(row.distance) || !in_.table.fetch_nearby(row.tid) ||
        !in_.checks.passes_filters(in_.table.row())) {
      continue;
    }
    ++rows_surveyed_;
    tid_ = row.tid;
    if (in_.second != nullptr) in_.scores.score().set_distance(in_.second->call, second_distance());
    score_ = in_.scores.score().for_row(row.distance, in_.reaches_score);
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
        second_bounds_->push_back({number_of(tid), distance.least});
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
  const Metric metric = in_.scores.score().score().calls()[in_.second->call].metric;
  return {bounds[next_second_++].least, coded_distances(metric).most};
}

}  // namespace pgexact::node
