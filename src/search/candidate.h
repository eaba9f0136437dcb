// An index slot together with its key: a lower bound on how far its row is from a query.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "codec/int8/formulas.h"

namespace pgexact {

// The key in the high half and the slot in the low, so that candidates order as integers, by key,
// with no two equal.
using Candidate = uint64_t;

inline constexpr Candidate no_candidate = UINT64_MAX;

// A slot that holds no row has a negative scale.
inline constexpr RowCoefficients free_slot{-1, 0, 0, 0};

struct BoundCoefficients {
  QueryCoefficients coefficients;
  float error;          // of the query's codes
  uint32_t is_product;  // or else the key is a Euclidean distance
};

// NaN, a bound that is not known, becomes -∞.
PGEXACT_PORTABLE Candidate make_candidate(float key, uint32_t slot) {
  if (!(key >= -INFINITY)) key = -INFINITY;
  uint32_t bits = 0;
  memcpy(&bits, &key, sizeof bits);
  bits ^= bits >> 31 != 0 ? 0xffffffffU : 0x80000000U;
  return Candidate{bits} << 32 | slot;
}

inline float bound_of(Candidate candidate) {
  auto bits = static_cast<uint32_t>(candidate >> 32);
  bits ^= bits >> 31 != 0 ? 0x80000000U : 0xffffffffU;
  float key = 0;
  memcpy(&key, &bits, sizeof key);
  return key;
}

inline uint32_t slot_of(Candidate candidate) { return static_cast<uint32_t>(candidate); }

// no_candidate for a free slot.
PGEXACT_PORTABLE Candidate candidate_for(const BoundCoefficients& query, const RowCoefficients& row,
                                         int32_t dot, uint32_t slot) {
  if (row.scale < 0) return no_candidate;
  const float gap = query.coefficients.floor - closeness(query.coefficients, row, dot);
  if (query.is_product != 0) return make_candidate(gap, slot);
  return make_candidate(sqrtf(gap > 0 ? gap : 0) - (row.error + query.error), slot);
}

}  // namespace pgexact
