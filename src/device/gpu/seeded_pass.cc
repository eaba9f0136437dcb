#include "device/gpu/seeded_pass.h"

#include "codec/int8/int8_codec.h"

namespace pgexact {

bool SeededStore::suits(std::span<const ScanRequest> requests) const {
  // Rotating a query for one range takes as long as screening about this many slots for it.
  constexpr size_t slots_per_range = 4096;
  return seeds_for(requests) <= most_seeds &&
         requests[0].slots() >= requests[0].ranges.size() * slots_per_range;
}

ShortBatches SeededStore::scan(std::span<const ScanRequest> requests) {
  ShortBatches batches;
  while (batches.size() < requests.size()) {
    if (!batches.empty()) requests[0].turn->yield_if_over();
    const size_t count = std::min(most_queries(), requests.size() - batches.size());
    launch(requests.subspan(batches.size(), count), batches);
  }
  return batches;
}

size_t SeededStore::seeds_for(std::span<const ScanRequest> requests) {
  return round_up(4 * std::ranges::max(requests, {}, &ScanRequest::least).least(), slot_group);
}

std::vector<ShortQuery> SeededStore::short_queries(const ShortCoder& coder, size_t dims,
                                                   std::span<const ScanRequest> requests) {
  std::vector<ShortQuery> queries;
  queries.reserve(requests.size() * requests[0].ranges.size());
  for (const ScanRequest& request : requests) {
    for (size_t range = 0; range < request.ranges.size(); ++range)
      queries.push_back(coder.encode_query(Int8Query(request, range, dims).codes));
  }
  return queries;
}

std::optional<Batch> SeededStore::batch_from(const ScanRequest& request, const SeededResult& result,
                                             const Candidate* found, uint64_t kept) {
  if (result.found > most_seeded_candidates) return {};
  Selector selector(request.from, request.wanted);
  selector.merge(
      {{found, found + result.found}, result.limit, {request.slots(), result.survived}, kept});
  return selector.take();
}

}  // namespace pgexact
