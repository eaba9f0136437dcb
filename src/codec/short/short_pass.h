// A pass that reads short codes first, and the int8 codes only of the rows that those let through.
//
// Its batches are those of a pass over the int8 codes alone: a row is skipped only if its int8
// bound is certain to be past the batch's limit.
#pragma once

#include "codec/int8/formulas.h"
#include "codec/short/short_coder.h"
#include "util/thread_pool.h"

namespace pgexact {

// The int8 rows of every slot, and their short codes.
struct ShortCodedRows {
  const ShortCoder& coder;
  EncodedRows rows;
  const std::byte* codes;
  const ShortBlock* blocks;
};

// What a row must pass if its bound may be at or under the limit's. The weights only fall as the
// limit does, so a closeness from an earlier cutoff is still an upper bound under a later one.
QueryCoefficients short_cutoff(const BoundCoefficients& query, Candidate limit);

// For requests that can share a pass. It suits those that want few of many rows. A query that lets
// most rows through goes on with the int8 codes alone.
std::vector<Batch> scan_short(const ShortCodedRows& index, std::span<const ScanRequest> requests,
                              ThreadPool& pool);

}  // namespace pgexact
