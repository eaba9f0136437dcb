// The metrics, and the distance between two vectors. Smaller is nearer under every metric, so the
// inner product is negated. Sums are in float64. Nothing here throws or keeps state.
#pragma once

#include <cmath>
#include <cstdint>

#include "simd/sums.h"
#include "util/portable.h"

namespace pgexact {

struct Vector;

// Part of the index's page format. Only an index has `maxsim`, which is between two matrices, and
// is negated as the inner product is. Only a job has `subset`, which is 0 if the second string has
// all of the first one's bits, and otherwise 1.
enum class Metric : uint32_t { l2, cosine, inner_product, l1, maxsim, hamming, jaccard, subset };

constexpr bool is_of_bits(Metric metric) { return metric >= Metric::hamming; }

// From how many bits differ, and how many both strings have. As in pgvector, two strings of zeros
// have a Jaccard distance of 1.
PGEXACT_PORTABLE double bit_distance(Metric metric, uint32_t differing, uint32_t common) {
  if (metric == Metric::hamming) return differing;
  return common == 0 ? 1 : 1 - common / static_cast<double>(common + differing);
}

PGEXACT_PORTABLE Sum sum_for(Metric metric) {
  if (metric == Metric::l2) return Sum::squared_difference;
  if (metric == Metric::l1) return Sum::absolute_difference;
  return metric == Metric::cosine ? Sum::product_and_norms : Sum::product;
}

// NaN for a zero vector.
PGEXACT_PORTABLE double cosine_from(const Sums& sums) {
  const double cosine = sums.main / sqrt(sums.aa * sums.bb);
  if (cosine > 1) return 1;
  return cosine < -1 ? -1 : cosine;
}

PGEXACT_PORTABLE double distance_from(Metric metric, const Sums& sums) {
  if (metric == Metric::l2) return sqrt(sums.main);
  if (metric == Metric::cosine) return 1 - cosine_from(sums);
  return metric == Metric::l1 ? sums.main : 0 - sums.main;
}

// These take dense vectors of equal length and any finite elements. The result is not finite if an
// element is not, if the true value overflows, or (NaN) for the cosine of a zero vector.
double distance(Metric metric, const Vector& a, const Vector& b);
double cosine_similarity(const Vector& a, const Vector& b);
double norm(const Vector& a);

// The same for the rows of any job that has a distance, with no care for overflow.
double job_distance(Metric metric, const Vector& a, const Vector& b);

// Writes a / |a|; a zero vector stays zero.
void normalize(const Vector& a, double* out);

// The kernel's sums, with no care for overflow.
Sums raw_sums(Sum sum, const Vector& a, const Vector& b);

// Of a dense or sparse vector: the largest magnitude; not finite if an element is not.
double max_magnitude(const Vector& a);

}  // namespace pgexact
