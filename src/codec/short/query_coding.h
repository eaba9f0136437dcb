// Rounds a rotated query to bytes and measures its weights, on the host or in a CUDA warp.
#pragma once

#include "codec/short/layout.h"

namespace pgexact {

inline constexpr double largest_query_code = 127;

// What coding a query takes from a ShortCoder. `steps` has one for each coded dimension.
struct QueryCoding {
  ShortLayout layout;
  const float* steps;
  double rounding;  // of a rotated vector of length 1, as a distance
  // For each section: the query allows for its own rounding against codes this far from the middle
  // code.
  std::array<double, ShortLayout::sections> reaches;
};

PGEXACT_PORTABLE float middle_code(size_t bits) { return static_cast<float>((1U << bits) - 1) / 2; }

// A team of threads shares the dimensions: each takes every size-th from its rank on, and sum() and
// largest() give all of them the whole team's result.
struct OneThread {
  static constexpr size_t size = 1;
  static constexpr size_t rank = 0;

  static double sum(double value) { return value; }
  static double largest(double value) { return value; }
};

// What rounding one section of a query gives besides its bytes.
struct QuerySection {
  float scale;     // of the bytes
  double shift;    // takes the middle code out of a product of codes
  double error;    // of the rounding, as a length
  double squares;  // of the query's length in the section
};

// Rounds the query's part in a section of so many dimensions and bits, times the steps, to bytes.
template <class Team>
PGEXACT_PORTABLE QuerySection code_section(const Team& team, size_t dims, size_t bits,
                                           const float* rotated, const float* steps,
                                           int8_t* codes) {
  const auto weight = [&](size_t i) { return double{rotated[i]} * steps[i]; };
  double largest = 1e-20;
  for (size_t i = team.rank; i < dims; i += team.size) {
    // GCC 12 for Arm crashes on a loop that reduces with fmax().
    if (fabs(weight(i)) > largest) largest = fabs(weight(i));
  }
  const double scale = static_cast<float>(team.largest(largest) / largest_query_code);
  const double inverse = 1 / scale;
  double code_sum = 0;
  double error_squares = 0;
  double squares = 0;
  for (size_t i = team.rank; i < dims; i += team.size) {
    const double code = rint(weight(i) * inverse);
    codes[i] = static_cast<int8_t>(code);
    code_sum += code;
    error_squares += (weight(i) - code * scale) * (weight(i) - code * scale);
    squares += double{rotated[i]} * rotated[i];
  }
  return {static_cast<float>(scale), -team.sum(code_sum) * scale * middle_code(bits),
          sqrt(team.sum(error_squares)), team.sum(squares)};
}

// `squares` is that of the query's length before it was rotated.
template <class Team>
PGEXACT_PORTABLE ShortWeights code_query(const Team& team, const QueryCoding& coding,
                                         const float* rotated, double squares, int8_t* codes) {
  constexpr auto bits = ShortLayout::bits;
  ShortWeights weights{};
  double shift = 0;
  double tail = squares;
  // For the two rotations, and for the float32 arithmetic of the kernel.
  double margin = (3 * coding.rounding + 1e-4) * sqrt(squares);
  for (size_t s = 0, first = 0; s < ShortLayout::sections; first += coding.layout.dims[s++]) {
    const QuerySection section = code_section(team, coding.layout.dims[s], bits[s], rotated + first,
                                              coding.steps + first, codes + first);
    weights.scales[s] = section.scale;
    weights.lengths[s] = static_cast<float>(sqrt(section.squares));
    shift += section.shift;
    margin += section.error * coding.reaches[s];
    tail -= section.squares;
  }
  weights.lengths[ShortLayout::sections] =
      static_cast<float>(sqrt(fmax(tail, 0.0) + 3 * coding.rounding * squares));
  weights.shift = static_cast<float>(shift);
  weights.margin = static_cast<float>(margin);
  return weights;
}

}  // namespace pgexact
