// What the tests of short codes compare their batches with: the int8 codes of the same rows.
#pragma once

#include <numeric>

#include "support.h"

namespace pgexact::test {

inline std::vector<uint32_t> numbers(Range range) {
  std::vector<uint32_t> all(range.count);
  std::iota(all.begin(), all.end(), static_cast<uint32_t>(range.first));
  return all;
}

// Every candidate of the request, in order.
inline std::vector<Candidate> int8_candidates(const Codec& codec, const EncodedRows& rows,
                                              ScanRequest request) {
  request.wanted = rows.count;
  const std::unique_ptr<CpuPass> pass = codec.begin_pass({&request, 1});
  for (size_t i = 0; i < request.ranges.size(); ++i) {
    pass->offer(i, request.ranges[i].first, rows.slice(request.ranges[i]), rows.codes);
  }
  std::vector<Candidate> candidates = pass->finish().at(0).candidates;
  std::ranges::sort(candidates);
  return candidates;
}

// Checks a batch against the device's own int8 pass, since devices round bounds differently.
// Returns the batch of that pass.
inline Batch check_batch(Batch batch, IndexPart& plain, ScanRequest request) {
  const size_t least = request.least();
  REQUIRE(batch.candidates.size() <= 2 * request.wanted);
  request.wanted = batch.candidates.size() + 1;
  Batch full = plain.scan({&request, 1}).at(0);
  std::vector<Candidate> expected = full.candidates;
  std::erase_if(expected, [&](Candidate candidate) { return candidate >= batch.limit; });
  std::ranges::sort(expected);
  std::ranges::sort(batch.candidates);
  REQUIRE(batch.candidates == expected);
  REQUIRE((expected.size() >= least || batch.limit == no_candidate));
  return full;
}

}  // namespace pgexact::test
