// A candidate: a slot of an index together with its bound for one query.
//
// The bound is a float that the codec can turn into a distance that the slot's row is not nearer
// than. It fills the high half and the slot the low, so candidates order as integers, by bound, and
// no two are equal. Every device compiles this header.
#pragma once

#include "util/portable.h"

PGEXACT_BEGIN_NAMESPACE

typedef uint64_t Candidate;

// Comes after every real candidate.
PGEXACT_CONSTANT Candidate no_candidate = 0xffffffffffffffffUL;

// For formulas that GLSL compiles, where a candidate is two words.
PGEXACT_PORTABLE bool precedes(Candidate a, Candidate b) { return a < b; }

// NaN, a bound that is not known, becomes minus infinity.
PGEXACT_PORTABLE Candidate make_candidate(float bound, uint32_t slot) {
  const uint32_t bits = as_uint(bound >= -INFINITY ? bound : -INFINITY);
  return PGEXACT_CAST(Candidate, bits ^ (bits >> 31 != 0 ? 0xffffffffU : 0x80000000U)) << 32 | slot;
}

PGEXACT_PORTABLE uint32_t slot_of(Candidate candidate) { return PGEXACT_CAST(uint32_t, candidate); }

PGEXACT_PORTABLE float bound_of(Candidate candidate) {
  const uint32_t bits = PGEXACT_CAST(uint32_t, candidate >> 32);
  return as_float(bits ^ (bits >> 31 != 0 ? 0x80000000U : 0xffffffffU));
}

PGEXACT_END_NAMESPACE
