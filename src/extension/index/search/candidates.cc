#include "extension/index/search/candidates.h"

#include <algorithm>

namespace pgexact::index {

Candidates::Candidates(const Passes& passes, QueryCursor cursor, const RowFetcher& rows,
                       Placement& placement)
    : passes_(passes), cursor_(std::move(cursor)), rows_(rows), placement_(placement) {
  look_up_tids();
}

double Candidates::least_distance(Candidate candidate) const {
  const float bound = bound_of(candidate);
  return bound > -INFINITY ? passes_.codec().least_distance(bound) : -HUGE_VAL;
}

std::optional<Interval> Candidates::distances() const {
  const Candidate first = batch_is_spent() ? cursor_.next.from : cursor_.found[taken_].candidate;
  if (first == no_candidate) return {};
  const double least = least_distance(first);
  if (least == -HUGE_VAL) return Interval::not_null();
  return Interval{least, std::max(least, coded_distances(passes_.index().metric()).most)};
}

std::optional<ItemPointerData> Candidates::next(size_t expected) {
  std::optional<ItemPointerData> tid;
  if (batch_is_spent()) {
    passes_.advance({&cursor_, 1}, expected, placement_);
    taken_ = looked_up_ = sorted_ = 0;
  } else {
    tid = tids_[taken_++ % tids_at_once];
  }
  if (taken_ == looked_up_) look_up_tids();
  return tid;
}

void Candidates::set_sieve(std::shared_ptr<const SieveMaker> sieve) {
  cursor_.sieve = std::move(sieve);
  if (!batch_is_spent()) cursor_.next.from = cursor_.found[taken_].candidate;
  cursor_.found.resize(taken_);
  cursor_.next.wanted = cursor_.next.enough = 0;
}

bool Candidates::confirm() const {
  const auto [candidate, hint] = cursor_.found[taken_ - 1];
  if (!hint.used()) return true;
  const std::optional<ItemPointerData> tid = passes_.index().tid_at(slot_of(candidate));
  return tid && stored_tid(*tid) == hint;
}

// Looks up one group's TIDs, and prefetches the next group's.
void Candidates::look_up_tids() {
  const std::span<const Found> group =
      looked_up_ <= tids_at_once ? prefetch(looked_up_) : group_at(looked_up_);
  for (size_t i = 0; i < group.size(); ++i) {
    const auto [candidate, hint] = group[i];
    tids_[i] = hint.used() ? rows_.if_in_table(item_pointer(hint))
                           : passes_.index().tid_at(slot_of(candidate));
  }
  looked_up_ += group.size();
  rows_.prefetch(std::span(tids_).first(group.size()));
  if (looked_up_ > tids_at_once) prefetch(looked_up_);  // most searches end within the first
}

std::span<const Found> Candidates::prefetch(size_t first) {
  const std::span<const Found> group = group_at(first);
  for (const Found& found : group) {
    if (!found.hint.used()) passes_.index().prefetch_tid(slot_of(found.candidate));
  }
  return group;
}

// Most of a batch is never taken, so it is sorted in growing parts.
std::span<const Found> Candidates::group_at(size_t first) {
  const std::span<Found> batch = cursor_.found;
  if (first == sorted_) {
    const std::span<Found> rest = batch.subspan(sorted_);
    const size_t count =
        std::min(rest.size(),
                 std::max({2 * tids_at_once, sorted_, round_up(rest.size() / 16, tids_at_once)}));
    const auto end = rest.begin() + static_cast<ptrdiff_t>(count);
    const auto before = [](const Found& a, const Found& b) { return a.candidate < b.candidate; };
    std::nth_element(rest.begin(), end, rest.end(), before);
    std::sort(rest.begin(), end, before);
    sorted_ += count;
  }
  return batch.subspan(first, std::min(tids_at_once, sorted_ - first));
}

}  // namespace pgexact::index
