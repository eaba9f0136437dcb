#include "device/short/seeded_pass.h"

namespace pgexact {

size_t seeds_for(std::span<const ScanRequest> requests) {
  return round_up(4 * std::ranges::max(requests, {}, &ScanRequest::least).least(), slot_group);
}

bool suits_seeded_pass(std::span<const ScanRequest> requests) {
  // Rotating a query for one range takes as long as screening about this many slots for it.
  constexpr size_t slots_per_range = 4096;
  return seeds_for(requests) <= most_seeds &&
         requests[0].slots() >= requests[0].ranges.size() * slots_per_range;
}

std::optional<Batch> seeded_batch(const ScanRequest& request, const SeededResult& result,
                                  const Candidate* found, uint64_t kept) {
  if (result.found > most_seeded_candidates) return {};
  Selector selector(request.from, request.wanted);
  selector.merge(
      {{found, found + result.found}, result.limit, {request.slots(), result.survived}, kept});
  return selector.take();
}

}  // namespace pgexact
