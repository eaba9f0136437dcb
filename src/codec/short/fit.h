// Chooses the axes and the layout of short codes from a sample of an index's rows.
//
// Nothing here affects an answer: a poor choice only lets more rows through to their int8 codes.
#pragma once

#include "codec/short/short_coder.h"
#include "util/thread_pool.h"

namespace pgexact {

// Outside these, an int8 pass is quick already, or the axes take too long to find.
inline constexpr size_t least_short_dims = 64;
inline constexpr size_t most_short_dims = 4096;
inline constexpr size_t short_sample_rows = 8192;
inline constexpr double most_short_memory = 0.35;  // of a row's int8 bytes

// The most memory that a fit holds: the sample three times as floats, and its moments twice.
inline size_t short_fit_bytes(size_t dims) {
  return sizeof(float) * dims * (3 * short_sample_rows + 2 * dims);
}

// `count` is a multiple of 16, and at most the dimensions. No row of the sample is free.
Axes principal_axes(const EncodedRows& sample, size_t count, ThreadPool& pool);

// The sample has short_sample_rows of the index's rows. Empty if short codes would not make its
// searches quicker. A survivor's cost is in rows of an int8 pass.
std::optional<ShortCoder> fit_short_coder(const EncodedRows& sample, size_t index_rows,
                                          double survivor_cost, size_t most_row_bytes,
                                          ThreadPool& pool);

}  // namespace pgexact
