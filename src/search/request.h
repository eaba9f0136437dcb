// What a search asks of one pass over an index, and what it gets back.
//
// A request names slots and never a device or a page, and its query is bytes that only the codec
// reads. So the same request runs in the backend or on any part of a resident index.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "search/candidate.h"
#include "search/recall.h"
#include "search/sieve.h"
#include "util/turn.h"

namespace pgexact {

// Devices work on this many slots at once. Every range of a request starts at a multiple of it.
inline constexpr size_t slot_group = 128;
inline constexpr size_t max_slots = (size_t{1} << 32) - 2 * slot_group;
inline constexpr size_t max_ranges = 128;
inline constexpr size_t max_batch = size_t{1} << 19;

// A search asks for no fewer candidates, even where each one costs time, as with short codes.
inline constexpr size_t least_short_batch = 24;

// A bit for each slot, set if the pass is to leave it out. Slots past the end are kept.
struct SlotMask {
  static constexpr size_t word_slots = 32;

  std::span<const uint32_t> words;

  uint32_t word_at(size_t slot) const {
    return slot / word_slots < words.size() ? words[slot / word_slots] : 0;
  }
  bool leaves_out(size_t slot) const { return (word_at(slot) >> slot % word_slots & 1) != 0; }
  // For the 64 slots from a multiple of 32 on.
  uint64_t kept_from(size_t slot) const {
    return ~(word_at(slot) | uint64_t{word_at(slot + word_slots)} << word_slots);
  }
  size_t count_kept(Range slots) const;
  // The first of them that is kept, or else their end.
  size_t next_kept(Range slots) const;
  // The mask of slots numbered from `first`, a multiple of slot_group.
  SlotMask from(size_t first) const {
    return {words.subspan(std::min(words.size(), first / word_slots))};
  }
};

namespace simd {

// A bit for each of up to 64 slots, which may lie anywhere. It is set if the mask keeps the slot.
// The mask must have a word.
uint64_t kept_slots(const SlotMask& mask, std::span<const uint32_t> slots);

}  // namespace simd

struct ScanRequest {
  std::span<const Range> ranges;       // of slots, in order and apart
  std::span<const std::byte> queries;  // the query, encoded for each range's centre in turn
  Candidate from;                      // smaller candidates are passed over
  size_t wanted;
  SlotMask mask{};
  // A pass whose time grows with the batch may stop at this many, which is not 0.
  size_t enough = SIZE_MAX;
  Sieve sieve{};                 // only an IndexPart runs it
  Turn* turn = Turn::endless();  // the same for all the requests of a pass
  RecallTarget recall{};

  size_t least() const { return std::min(wanted, enough); }
  size_t slots() const {
    size_t count = 0;
    for (const Range range : ranges) count += range.count;
    return count;
  }
  std::span<const std::byte> query(size_t range) const {
    const size_t size = queries.size() / ranges.size();
    return queries.subspan(range * size, size);
  }
};

// How many slots a pass judged by short codes, and how many of those it had to read in full.
struct ShortCodeCounts {
  uint64_t screened = 0;
  uint64_t survived = 0;
  uint64_t bypassed = 0;  // read in full without being judged

  // There must be screened slots.
  double share() const { return static_cast<double>(survived) / static_cast<double>(screened); }
  void operator+=(const ShortCodeCounts& other) {
    screened += other.screened;
    survived += other.survived;
    bypassed += other.bypassed;
  }
};

// All the candidates from the request's `from` up to, not including, `limit`, in any order: at
// least the request's least() and at most twice as many as were wanted, or else all that remain.
struct Batch {
  std::vector<Candidate> candidates;
  Candidate limit = no_candidate;
  ShortCodeCounts short_codes{};
  uint64_t kept = 0;  // slots, by the request's sieve if it has one
  RecallReport recall{};
};

// One pass for requests that can share it. It returns a batch for each.
using Scan = std::function<std::vector<Batch>(std::span<const ScanRequest>)>;

// Requests can share a pass if their ranges start at the same slots.
bool can_share_pass(const ScanRequest& a, const ScanRequest& b);

// The ranges of a shared pass, each as long as any request asks. The slots that a request gains by
// this are newer than its snapshot.
std::vector<Range> pass_ranges(std::span<const ScanRequest> requests);

// Some slots of one of a pass's ranges, for one thread.
struct Stretch {
  size_t range;
  Range slots;
};

std::vector<Stretch> cut_ranges(std::span<const Range> ranges, size_t most_slots);

// Each request's mask for the first `slots` slots, back to back; or nothing if none has a mask.
std::vector<uint32_t> pass_masks(std::span<const ScanRequest> requests, size_t slots);

bool has_sieves(std::span<const ScanRequest> requests);
// A word for each request, with where its sieve starts and its number of steps; then each sieve's
// steps and words.
std::vector<uint64_t> pack_sieves(std::span<const ScanRequest> requests);

}  // namespace pgexact
