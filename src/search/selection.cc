#include "search/selection.h"

#include <limits>

namespace pgexact {

void Selector::merge(const Batch& other) {
  batch_.short_codes += other.short_codes;
  batch_.kept += other.kept;
  if (other.recall.kind != RecallReport::Kind::exact) batch_.recall = other.recall;
  batch_.limit = std::min(batch_.limit, other.limit);
  std::erase_if(batch_.candidates, [&](Candidate candidate) { return candidate >= batch_.limit; });
  for (const Candidate candidate : other.candidates) offer(candidate);
}

void Selector::shrink() {
  const auto first_dropped = batch_.candidates.begin() + static_cast<ptrdiff_t>(wanted_);
  std::nth_element(batch_.candidates.begin(), first_dropped, batch_.candidates.end());
  batch_.limit = *first_dropped;
  batch_.candidates.resize(wanted_);
}

void offer_bounds(std::span<const float> bounds, size_t first_slot, Selector& selector) {
  const float limit = std::fmin(bound_of(selector.limit()), std::numeric_limits<float>::max());
  for (size_t i = 0; i < bounds.size(); ++i) {
    if (bounds[i] > limit) [[likely]]
      continue;
    selector.offer(make_candidate(bounds[i], static_cast<uint32_t>(first_slot + i)));
  }
}

std::vector<Selector> selectors_for(std::span<const ScanRequest> requests) {
  std::vector<Selector> selectors;
  selectors.reserve(requests.size());
  for (const ScanRequest& one : requests) selectors.emplace_back(one.from, one.wanted, one.mask);
  return selectors;
}

std::vector<Batch> take_batches(std::span<Selector> selectors) {
  std::vector<Batch> batches(selectors.size());
  std::ranges::transform(selectors, batches.begin(), &Selector::take);
  return batches;
}

std::vector<Batch> select_by_minima(std::span<const ScanRequest> requests,
                                    std::span<const Candidate> minima, const FetchGroups& fetch) {
  const size_t groups = minima.size() / requests.size();
  std::vector<Selector> selectors = selectors_for(requests);
  std::vector<uint32_t> chosen;
  for (size_t i = 0; i < requests.size(); ++i) {
    Selector leaders(0, requests[i].wanted);
    for (const Candidate least : minima.subspan(i * groups, groups)) leaders.offer(least);
    selectors[i].merge({{}, leaders.limit()});
    for (const Candidate least : leaders.take().candidates) {
      chosen.push_back(static_cast<uint32_t>(i * groups + slot_of(least) / slot_group));
    }
  }
  std::vector<uint32_t> bounds(chosen.size() * slot_group);
  if (!chosen.empty()) fetch(chosen, bounds);
  const uint32_t* bound = bounds.data();
  for (const uint32_t group : chosen) {
    Selector& selector = selectors[group / groups];
    const size_t first = group % groups * slot_group;
    for (size_t slot = first; slot < first + slot_group; ++slot, ++bound) {
      if (*bound != UINT32_MAX) selector.offer(Candidate{*bound} << 32 | slot);
    }
  }
  return take_batches(selectors);
}

}  // namespace pgexact
