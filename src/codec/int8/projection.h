// Shortens the residuals of a large job before they are quantised.
//
// A residual is rotated onto the leading principal axes, and the length of the rest, its tail, is
// spread over a few more dimensions. That keeps its length, and brings no two residuals farther
// apart. So the int8 bounds hold as they are, on fewer dimensions (docs/internals/bounds.md).
#pragma once

#include <optional>

#include "codec/axes.h"
#include "codec/int8/quantiser.h"

namespace pgexact {

inline constexpr size_t tail_dims = 4;  // each has half the tail's length

struct Projection {
  size_t dims() const { return rotation.columns; }

  simd::RightFactor rotation;  // its last tail_dims columns are zero
  double rounding;             // of a rotated vector of length 1, as a distance
};

// How a job's vectors become codes.
struct Coding {
  size_t dims() const { return projection ? projection->dims() : centre.point.size(); }

  Centre centre;
  std::optional<Projection> projection{};
};

// For a residual of length 1.
struct Tail {
  double element;  // of each of the tail_dims
  double error;    // how far the projected residual may be from where exact arithmetic puts it
};

// `kept` is the sum of the squares of the rotated residual.
PGEXACT_PORTABLE Tail tail_for(double kept, double rounding) {
  const double length = sqrt(fmax(1 - kept, 0.0));
  const double doubt = 3 * rounding;  // in its square
  return {length / 2, rounding + doubt / fmax(length, sqrt(doubt))};
}

}  // namespace pgexact
