// A sparse vector's layout, and the float64 sums over a pair of them. CUDA compiles this too.
//
// The sums add one dimension after another, so they have the same bits on every device.
#pragma once

#include <cstddef>
#include <stdexcept>

#include "simd/sums.h"
#include "util/portable.h"

namespace pgexact {

inline constexpr size_t max_sparse_dims = 1'000'000'000;
inline constexpr size_t max_nonzeros = 16000;
inline constexpr size_t sparse_cell_bytes = 64;  // a job stores each vector in whole cells

// In memory, as in pgvector: the count, an unused word, the places in rising order, the values.
struct SparseVector {
  uint32_t count;
  const uint32_t* places;
  const float* values;
};

PGEXACT_PORTABLE SparseVector sparse_at(const void* data) {
  const auto* words = static_cast<const uint32_t*>(data);
  return {words[0], words + 2, reinterpret_cast<const float*>(words + 2 + words[0])};
}

constexpr size_t sparse_bytes(size_t nonzeros) { return 8 + 8 * nonzeros; }

// Buffers and rounding allowances are made for max_nonzeros. Throws std::length_error for more.
inline SparseVector checked_sparse_at(const void* data) {
  const SparseVector vector = sparse_at(data);
  if (vector.count > max_nonzeros) throw std::length_error("sparse vector has too many non-zeros");
  return vector;
}

PGEXACT_PORTABLE Sums sparse_sums(Sum sum, SparseVector a, SparseVector b) {
  Sums sums{};
  for (uint32_t i = 0, j = 0; i < a.count || j < b.count;) {
    const uint64_t in_a = i < a.count ? a.places[i] : UINT64_MAX;
    const uint64_t in_b = j < b.count ? b.places[j] : UINT64_MAX;
    const double x = in_a <= in_b ? a.values[i++] : 0;
    const double y = in_b <= in_a ? b.values[j++] : 0;
    if (sum == Sum::squared_difference) {
      sums.main += (x - y) * (x - y);
    } else {
      sums.main += sum == Sum::absolute_difference ? fabs(x - y) : x * y;
    }
    sums.aa += x * x;
    sums.bb += y * y;
  }
  return sums;
}

}  // namespace pgexact
