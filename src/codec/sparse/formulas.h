// How a sparse row lies in slots, and the bounds on sparse distances. CUDA compiles this too, and
// docs/internals/bounds.md proves it.
//
// All rest on two vectors' overlap: over the dimensions where both have the same sign, the sum of
// the magnitudes' products, or under L1 of the smaller magnitude. Any overestimate will do.
#pragma once

#include "vector/metric.h"
#include "vector/sparse.h"

namespace pgexact {

// What a vector adds to a distance if nothing overlaps, from the sums of its squares and
// magnitudes.
PGEXACT_PORTABLE double sparse_size(Metric metric, double squares, double magnitudes) {
  return metric == Metric::l1 ? magnitudes : (metric == Metric::l2 ? squares : sqrt(squares));
}

// For an index. These two structs are part of the page format.

inline constexpr size_t slot_nonzeros = 32;

struct SparseHeader {
  float scale;  // of the magnitudes; negative if the slot is free
  // The row's sparse_size() under L2 and L1, or else 0. It is infinite if the row has no bound, and
  // negative in the row's later slots.
  float size;
};

inline constexpr SparseHeader free_sparse_slot{-1, 0};

struct SparseCode {
  uint16_t keys[slot_nonzeros];
  uint8_t magnitudes[slot_nonzeros];  // rounded up; 0 pads the row's last slot
};

// Dimensions and signs have keys of their own in up to 32,768 dimensions, and share them in more.
PGEXACT_PORTABLE uint16_t sparse_key(uint32_t place, float value, uint32_t dims) {
  return static_cast<uint16_t>(place + (value < 0 ? dims : 0));
}

struct SparseQuery {
  float scale;
  float size;
  Metric metric;
  uint32_t unused;
  uint8_t magnitudes[65536];  // the largest for each key
};

PGEXACT_PORTABLE bool is_later_slot(SparseHeader slot) { return slot.size < 0; }

// For a row's first slot, with the overlap of all its slots; +∞ for any other slot. Under cosine
// the vectors have length 1.
PGEXACT_PORTABLE float sparse_bound(float query_size, SparseHeader slot, float overlap) {
  constexpr float slack = 0x1p-13F;
  const float sizes = query_size + slot.size;
  const float apart = sizes * (1 - slack) - 2 * (1 + slack) * overlap;
  const float bound = sizes < INFINITY ? apart : -INFINITY;
  const float of_row = is_later_slot(slot) ? INFINITY : bound;
  return slot.scale < 0 ? INFINITY : of_row;
}

// For a join: a row can be within a query's cutoff only if may_overlap_enough().

struct SparseScreen {
  double floor;
  double size_weight;
};

// Float32 sums of a vector's products could overflow past this, so it passes every screen.
PGEXACT_PORTABLE double screened_size(Metric metric, double squares, double magnitudes) {
  return squares < 1e36 ? sparse_size(metric, squares, magnitudes) : NAN;
}

// `size` is the query's screened_size().
PGEXACT_PORTABLE SparseScreen sparse_screen(Metric metric, double size, uint32_t nonzeros,
                                            double cutoff) {
  constexpr double underflow = 1e-40;
  const double rounding = (nonzeros + 64) * 0x1p-22;
  if (metric == Metric::inner_product) return {-cutoff - underflow, -rounding * size};
  if (metric == Metric::cosine) return {-underflow, (1 - cutoff - rounding) * size};
  const double reach = metric == Metric::l2 ? cutoff * fabs(cutoff) : cutoff;
  return {(size * (1 - rounding) - reach) / 2 - underflow, (1 - rounding) / 2};
}

// The overlap, or the dot product itself, was summed in float32.
PGEXACT_PORTABLE bool may_overlap_enough(SparseScreen query, double row_size, float overlap) {
  return !(overlap < query.floor + query.size_weight * row_size);
}

}  // namespace pgexact
