// Turns a vector into small integers, and measures what that lost.
//
// A vector x first becomes its residual v in a centre with centre c:
//   l2             v = x - c
//   cosine         v = x / |x| - c
//   inner product  v = x - (x·c) c, where c is a unit vector or zero
// and then v ≈ scale * codes. docs/internals/bounds.md has the reasons.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "codec/codec.h"
#include "simd/elements.h"

namespace pgexact {

// Bounds are float32, so they exist only for vectors well inside its range: see also
// largest_coded_norm.
inline constexpr double smallest_cosine_norm = 1e-15;
inline constexpr double smallest_scale = 1e-30;
// A residual that is shorter than this is far within every bound's allowance for underflow.
inline constexpr double smallest_residual = 1e-100;

// A centre for vectors that lie around `point`, which under cosine is a point among unit vectors.
Centre centre_around(Metric metric, std::span<const double> point);

// The per-dimension median of `points` (row-major), which no outlier can drag away.
std::vector<double> median_point(std::span<const double> points, size_t dims);

// A centre for vectors like these.
Centre centre_for(Metric metric, const Rows& rows);

// The whole vector, or each of the groups of codec/int8/packing_kernel.h.
enum class NormOf { whole, groups };

// How large codes may get: each one, and their Euclidean norm before rounding.
struct CodeLimits {
  double element;
  double norm;
  NormOf norm_of = NormOf::whole;
};

inline constexpr CodeLimits int8_limits{127, 1e9};
// Two such vectors have a dot product within int32: (32000 + sqrt(max_dims) / 2)² < 2³¹.
inline constexpr CodeLimits int16_limits{32000, 32000};

struct CodeStats {
  double scale;         // a float32 value
  double code_norm;     // |scale * codes|
  double error;         // |v - scale * codes|; infinite for a vector that has no bound
  double norm;          // |x|
  double along_centre;  // x·c, under inner product
};

PGEXACT_PORTABLE CodeStats unbounded_stats() { return {0, 0, INFINITY, 0, 0}; }

PGEXACT_PORTABLE bool can_be_coded(Metric metric, double norm) {
  if (metric == Metric::cosine && !(norm >= smallest_cosine_norm)) return false;
  return norm <= largest_coded_norm;
}

PGEXACT_PORTABLE double code_scale(double largest, double residual_norm, const CodeLimits& limits) {
  const double scale = fmax(largest / limits.element, residual_norm / limits.norm);
  return static_cast<float>(fmax(scale, smallest_scale));
}

// Writes the codes of a residual, which zeros pad to whole runs, and sets its stats from them.
void quantise(std::span<const double> residual, const simd::Spread& spread,
              const CodeLimits& limits, CodeStats& stats, int16_t* codes);

class Quantiser {
 public:
  // The centre must outlive the quantiser.
  Quantiser(const Centre& centre, CodeLimits limits);

  // Writes one code a dimension: zeros for a vector that has no bound.
  CodeStats encode(const Vector& vector, int16_t* codes);
  // What encode() would have reported, had it chosen these codes and this scale.
  CodeStats measure(const Vector& vector, double scale, const int8_t* codes);
  // Writes the residual scaled to length 1, or zeros. Its length takes the place of code_norm.
  CodeStats unit_residual(const Vector& vector, float* out);

 private:
  // Sets residual_, spread_, and all the stats but those of the codes; or returns
  // unbounded_stats().
  CodeStats shift(const Vector& vector);

  const Centre& centre_;
  CodeLimits limits_;
  size_t dims_;
  Array<double> residual_;  // and a run of zeros
  simd::Spread spread_{};
};

}  // namespace pgexact
