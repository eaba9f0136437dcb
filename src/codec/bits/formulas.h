// The bound on a distance between bit strings. CUDA compiles this too.
//
// The index keeps the strings whole, so a bound is the distance itself, as a float.
#pragma once

#include "vector/metric.h"

namespace pgexact {

// A row's header, and so part of the page format: how many of its bits are set.
using BitCount = int32_t;
inline constexpr BitCount free_bit_slot = -1;

// The start of an encoded query. Its bits follow, which zeros pad to a multiple of 16 bytes.
struct BitQuery {
  BitCount count;
  Metric metric;
  uint64_t unused;
};

// +∞ for a free slot.
PGEXACT_PORTABLE float bit_bound(BitQuery query, BitCount row, int32_t common) {
  const float differing =
      static_cast<float>(query.count) + static_cast<float>(row) - 2 * static_cast<float>(common);
  const float either = differing + static_cast<float>(common);
  const float jaccard = common == 0 ? 1 : differing / either;
  const float bound = query.metric == Metric::hamming ? differing : jaccard;
  return row < 0 ? INFINITY : bound;
}

}  // namespace pgexact
