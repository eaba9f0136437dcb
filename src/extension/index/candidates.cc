#include "extension/index/candidates.h"

#include <algorithm>

namespace pgexact::index {

Candidates::Candidates(const Passes& passes, Searched search, size_t expected, Placement& placement)
    : passes_(passes),
      search_(std::move(search)),
      expected_(expected),
      placement_(placement),
      reader_(passes.index(), passes.meta()) {
  look_ahead();
}

std::optional<double> Candidates::bound() const {
  const Candidate first = batch_is_spent() ? search_.next.from : search_.candidates[taken_];
  if (first == no_candidate) return {};
  return passes_.bound(first);
}

std::optional<ItemPointerData> Candidates::next() {
  std::optional<ItemPointerData> tid;
  if (batch_is_spent()) {
    fetch_batch();
  } else {
    tid = tids_[taken_++ % tids_at_once];
  }
  if (taken_ == looked_up_) look_ahead();
  return tid;
}

void Candidates::fetch_batch() {
  if (taken_ > 0) seen_.resize(passes_.meta().slots());
  for (const Candidate candidate : search_.candidates) seen_[slot_of(candidate)] = true;
  passes_.run({&search_, 1}, expected_, placement_);
  if (!seen_.empty()) {
    std::erase_if(search_.candidates, [&](Candidate found) { return seen_[slot_of(found)]; });
  }
  taken_ = looked_up_ = sorted_ = 0;
}

// Most of a batch is never taken, so it is sorted in growing parts.
void Candidates::look_ahead() {
  const std::span<Candidate> batch = search_.candidates;
  if (looked_up_ == sorted_) {
    const std::span<Candidate> rest = batch.subspan(sorted_);
    const size_t count = std::min(rest.size(), std::max(2 * tids_at_once, 2 * sorted_));
    const auto end = rest.begin() + static_cast<ptrdiff_t>(count);
    std::nth_element(rest.begin(), end, rest.end());
    std::sort(rest.begin(), end);
    sorted_ += count;
  }
  const std::span<Candidate> group =
      batch.subspan(looked_up_, std::min(tids_at_once, sorted_ - looked_up_));
  for (const Candidate candidate : group) reader_.prefetch(slot_of(candidate));
  for (size_t i = 0; i < group.size(); ++i) tids_[i] = reader_.at(slot_of(group[i]));
  looked_up_ += group.size();
}

}  // namespace pgexact::index
