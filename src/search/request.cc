#include "search/request.h"

#include <bit>

namespace pgexact {

size_t SlotMask::count_kept(Range slots) const {
  const Range masked = slots.within({0, words.size() * word_slots});
  size_t count = slots.count - masked.count;
  for (size_t first = masked.first; first < masked.end();) {
    const size_t taken = std::min(masked.end() - first, word_slots - first % word_slots);
    count += static_cast<size_t>(
        std::popcount(~word_at(first) >> first % word_slots << (word_slots - taken)));
    first += taken;
  }
  return count;
}

size_t SlotMask::next_kept(Range slots) const {
  for (size_t first = slots.first; first < slots.end(); first += word_slots - first % word_slots) {
    const uint32_t kept = ~word_at(first) >> first % word_slots;
    if (kept != 0)
      return std::min(first + static_cast<size_t>(std::countr_zero(kept)), slots.end());
  }
  return slots.end();
}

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

bool has_sieves(std::span<const ScanRequest> requests) {
  return std::ranges::any_of(requests, [](const ScanRequest& one) { return !one.sieve.empty(); });
}

std::vector<uint64_t> pack_sieves(std::span<const ScanRequest> requests) {
  std::vector<uint64_t> packed(requests.size());
  for (size_t i = 0; i < requests.size(); ++i) {
    const Sieve& sieve = requests[i].sieve;
    if (i > 0 && !sieve.empty() && sieve.steps.data() == requests[i - 1].sieve.steps.data()) {
      packed[i] = packed[i - 1];
      continue;
    }
    packed[i] = packed.size() | sieve.steps.size() << 32;
    for (const SieveStep& step : sieve.steps) {
      packed.push_back(step.kind | uint64_t{step.column} << 32);
      packed.push_back(step.first | uint64_t{step.count} << 32);
    }
    packed.insert(packed.end(), sieve.words.begin(), sieve.words.end());
  }
  return packed;
}

}  // namespace pgexact
