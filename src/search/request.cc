#include "search/request.h"

namespace pgexact {

bool can_share_pass(const ScanRequest& a, const ScanRequest& b) {
  return std::ranges::equal(a.ranges, b.ranges, {}, &Range::first, &Range::first);
}

std::vector<Range> pass_ranges(std::span<const ScanRequest> requests) {
  std::vector<Range> ranges(requests[0].ranges.begin(), requests[0].ranges.end());
  for (const ScanRequest& request : requests) {
    for (size_t i = 0; i < ranges.size(); ++i) {
      ranges[i].count = std::max(ranges[i].count, request.ranges[i].count);
    }
  }
  return ranges;
}

std::vector<Stretch> cut_ranges(std::span<const Range> ranges, size_t most_slots) {
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < ranges.size(); ++i) {
    for (size_t first = ranges[i].first; first < ranges[i].end(); first += most_slots) {
      stretches.push_back({i, Range{first, most_slots}.within(ranges[i])});
    }
  }
  return stretches;
}

std::vector<uint32_t> pass_masks(std::span<const ScanRequest> requests, size_t slots) {
  const size_t words = slots / SlotMask::word_slots;
  std::vector<uint32_t> masks;
  for (size_t i = 0; i < requests.size(); ++i) {
    const std::span<const uint32_t> own = requests[i].mask.words;
    if (own.empty()) continue;
    masks.resize(requests.size() * words);
    std::copy_n(own.begin(), std::min(words, own.size()), &masks[i * words]);
  }
  return masks;
}

}  // namespace pgexact
