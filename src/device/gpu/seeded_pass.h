// The host's side of a pass over short codes on any GPU.
//
// A GPU cannot tighten a limit as it goes. So it bounds every slot by its short code first, and
// deals the slots into bins. The slot with the best estimate in each bin is a seed. The seeds' int8
// bounds give the limit, and then only slots whose short-code bound is under it are read in full.
#pragma once

#include "device/short/short_store.h"

namespace pgexact {

// Under 96 MB of int8 codes, a GPU has read them before these steps would be over.
inline ShortCodeTerms seeded_terms(size_t dims) { return {(size_t{96} << 20) / dims, 5}; }

inline constexpr size_t slots_per_guess = 8;  // only the best estimate of so many slots is kept
inline constexpr size_t most_seeds = 1024;
inline constexpr size_t most_seeded_candidates = 4 * most_seeds;  // under a query's limit

struct SeededQuery {
  Candidate from;
  uint32_t least;  // the limit is the seed that has this many under it
};

struct SeededResult {
  // no_candidate if there were too few seeds; all the request's slots then survive.
  Candidate limit;
  uint32_t found;  // over most_seeded_candidates if the pass gave the query up
  uint32_t survived;
};

// A GPU's short codes. A device supplies the memory and one launch, and this class cuts a pass into
// launches and yields between them.
class SeededStore : public ShortStore {
 public:
  bool suits(std::span<const ScanRequest> requests) const override;
  ShortBatches scan(std::span<const ScanRequest> requests) final;

 protected:
  // The number of bins: a multiple of slot_group, with enough to spare that few of the best rows
  // share one.
  static size_t seeds_for(std::span<const ScanRequest> requests);
  // For a device that cannot code queries itself: each request's, for each of its ranges in turn.
  static std::vector<ShortQuery> short_queries(const ShortCoder& coder, size_t dims,
                                               std::span<const ScanRequest> requests);
  // `found` has the result's candidates. Empty if there were too many to list.
  static std::optional<Batch> batch_from(const ScanRequest& request, const SeededResult& result,
                                         const Candidate* found, uint64_t kept);

 private:
  // The most requests that one launch should take. At least 1.
  virtual size_t most_queries() const = 0;
  // Appends a batch for each request, once the GPU has finished.
  virtual void launch(std::span<const ScanRequest> requests, ShortBatches& batches) = 0;
};

}  // namespace pgexact
