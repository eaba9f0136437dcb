// Element-wise SIMD kernels that prepare a vector: checking, widening, shifting and rounding. They
// need no alignment or padding, keep no state, and may be called from any thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace pgexact::simd {

// The largest magnitude; infinite or NaN if an element is.
double max_magnitude(const float* values, size_t count);
double max_magnitude(const double* values, size_t count);

// IEEE half precision to float32.
void widen_halves(const uint16_t* halves, size_t count, float* out);

// sums[i] += values[i]
void add(const float* values, size_t count, double* sums);
void add(const double* values, size_t count, double* sums);

struct Spread {
  double largest;  // magnitude
  double squares;
  double given_squares;  // of `values`
};

// out[i] = values[i] * factor - centre[i] * amount
Spread shift(const float* values, double factor, std::span<const double> centre, double amount,
             double* out);
Spread shift(const double* values, double factor, std::span<const double> centre, double amount,
             double* out);

struct Rounding {
  double code_squares;   // sum of codes[i]²
  double error_squares;  // sum of (values[i] - scale * codes[i])²
};

// codes[i] = round(values[i] / scale). The caller picks a scale that keeps codes within int16.
Rounding round_to_codes(const double* values, size_t count, double scale, int16_t* codes);

}  // namespace pgexact::simd
