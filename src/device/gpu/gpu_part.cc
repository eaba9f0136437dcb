#include "device/gpu/gpu_part.h"

#include "util/memory.h"

namespace pgexact {
namespace {

// Limits the pinned host memory for a launch's results.
constexpr size_t most_launch_candidates = 2 * max_batch;

// The first requests, as many as one launch takes. A batch may have twice the wanted candidates.
std::span<const ScanRequest> next_launch(std::span<const ScanRequest> requests, size_t most) {
  size_t count = 1;
  for (size_t candidates = 2 * requests[0].wanted; count < std::min(most, requests.size());
       ++count) {
    candidates += 2 * requests[count].wanted;
    if (candidates > most_launch_candidates) break;
  }
  return requests.first(count);
}

}  // namespace

std::vector<Batch> GpuPart::scan(std::span<const ScanRequest> requests) {
  std::vector<Batch> batches;
  batches.reserve(requests.size());
  for (size_t most = most_vectors(); batches.size() < requests.size();) {
    if (!batches.empty()) requests[0].turn->yield_if_over();
    const auto some = next_launch(requests.subspan(batches.size()), has_tokens_ ? 1 : most);
    try {
      if (has_tokens_) {
        batches.push_back(scan_documents(some[0], most));
      } else {
        std::ranges::move(scan_rows(some), std::back_inserter(batches));
      }
    } catch (const OutOfDeviceMemory&) {
      // The bounds take four bytes a slot for each query vector.
      most = (has_tokens_ ? most : some.size()) / 2;
      if (most == 0) throw;
    }
  }
  return batches;
}

}  // namespace pgexact
