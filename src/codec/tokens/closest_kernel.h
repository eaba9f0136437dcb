// The kernel of a pass over documents: all of a query's tokens against a few int8 rows at a time.
#pragma once

#include "codec/int8/int8_codec.h"

namespace pgexact::simd {

// A query's tokens, a lane each.
struct TokenQuery {
  TokenQuery(std::span<const std::byte> encoded, size_t dims);

  std::vector<float> floor;  // for each token
  size_t room;               // the tokens, rounded up to what the kernel takes at once
  std::vector<int16_t> panels;
  // QueryCoefficients' other fields, with that room.
  std::vector<float> scale;
  std::vector<float> error_weight;
  std::vector<float> offset_weight;
  std::vector<float> extent_weight;
};

// Raises each token's entry in `closest` to its closeness() with each row, or to infinity where
// that is not known. `upcoming` is prefetched meanwhile, and need not be a valid address.
void raise_closest(const TokenQuery& query, const EncodedRows& rows, const void* upcoming,
                   float* closest);

}  // namespace pgexact::simd
