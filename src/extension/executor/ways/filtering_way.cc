#include "extension/executor/ways/filtering_way.h"

namespace pgexact::node {

void FilteringWay::begin() {
  close();
  skipped_.clear();
  const auto skip = [&](ItemPointerData tid) { skipped_.push_back(number_of(tid)); };
  fills_sort_ = sorting_.is_needed;
  if (fills_sort_) rows_.ranking.begin_sort(sorting_.bound, skip);
  sorted_ = skipped_.size();
  taken_ = 0;
  std::ranges::for_each(rows_.done, skip);
  std::ranges::sort(skipped_);
}

TupleTableSlot* FilteringWay::next_verified() {
  while (next_passing()) {
    if (TupleTableSlot* ranked = rows_.verify()) return ranked;
  }
  return nullptr;
}

std::optional<Hit> FilteringWay::next() {
  if (!std::exchange(has_begun_, true)) begin();
  if (!sorting_.is_needed) {
    TupleTableSlot* ranked = next_verified();
    return ranked != nullptr ? std::optional(index::hit_of(ranked)) : std::nullopt;
  }
  // A full sort may have dropped rows, and raises an error if it is asked for one more.
  if (sorting_.bound > 0 && sorted_ >= sorting_.bound && taken_ == sorting_.bound) {
    rows_.ranking.clear();
    sorting_.bound = 0;
    begin();
  }
  while (fills_sort_) {
    TupleTableSlot* ranked = next_verified();
    if (ranked == nullptr) {
      rows_.ranking.end_sort();
      fills_sort_ = false;
    } else if (rows_.checks.key_failed()) {
      return index::hit_of(ranked);  // at once, so that a bad query fails without reading the table
    } else {
      rows_.ranking.add(ranked);
      ++sorted_;
    }
  }
  ++taken_;
  return sorting_.bound > 0 ? rows_.mark_done(rows_.ranking.take()) : rows_.ranking.take();
}

}  // namespace pgexact::node
