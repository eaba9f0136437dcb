// Element-wise steps that prepare a vector: checking, widening, shifting and rounding.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pgexact::simd {

// The largest magnitude; infinite or NaN if an element is.
double max_magnitude(const float* values, size_t count);
double max_magnitude(const double* values, size_t count);

// IEEE half precision to float32.
void widen_halves(const uint16_t* halves, size_t count, float* out);

// values[i] = values[i] * factor - centre[i] * amount
void shift(double* values, double factor, const double* centre, double amount, size_t count);

struct Rounding {
  double code_squares;   // sum of codes[i]²
  double error_squares;  // sum of (values[i] - scale * codes[i])²
};

// codes[i] = round(values[i] / scale). The caller picks a scale that keeps codes within int16.
Rounding round_to_codes(const double* values, size_t count, double scale, int16_t* codes);

}  // namespace pgexact::simd
