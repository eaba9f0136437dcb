// What the GPUs' passes over short codes have in common.
//
// A GPU cannot tighten a limit as it goes. So it bounds every slot first, and deals the slots into
// bins. The best guess of each bin is a seed. The seeds' int8 candidates give the limit, and then
// only slots whose bound is under it are read in full.
#pragma once

#include "device/short/short_store.h"

namespace pgexact {

// Under 96 MB of int8 codes, a GPU has read them before these steps would be over.
inline ShortCodeTerms seeded_terms(size_t dims) { return {(size_t{96} << 20) / dims, 5}; }

inline constexpr size_t slots_per_guess = 8;  // of which only the best is kept
inline constexpr size_t most_seeds = 1024;
inline constexpr size_t most_seeded_candidates = 4 * most_seeds;  // under a query's limit

struct SeededQuery {
  Candidate from;
  uint32_t least;  // the limit is the seed that has this many under it
};

struct SeededResult {
  Candidate
      limit;       // no_candidate if there were too few seeds; all the request's slots then survive
  uint32_t found;  // over most_seeded_candidates if the pass gave the query up
  uint32_t survived;
};

// A multiple of slot_group, with so many to spare that few of the best rows share a bin.
size_t seeds_for(std::span<const ScanRequest> requests);

// As ShortStore::suits().
bool suits_seeded_pass(std::span<const ScanRequest> requests);

// `found` has the result's candidates, if they fitted.
std::optional<Batch> seeded_batch(const ScanRequest& request, const SeededResult& result,
                                  const Candidate* found, uint64_t kept);

}  // namespace pgexact
