// Chooses the axes and the layout of short codes from a sample of an index's rows.
//
// Nothing here affects an answer: a poor choice only lets more rows through to their int8 codes.
#pragma once

#include "codec/cells/stage_coder.h"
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

struct FitInput {
  EncodedRows sample;  // short_sample_rows of the index's rows
  size_t index_rows;
  double survivor_cost;  // in rows of an int8 pass
  size_t most_row_bytes;
  ThreadPool& pool;
};

// For a GPU, and for the cpu device. Empty if short codes would not make the searches quicker.
std::optional<ShortCoder> fit_short_coder(const FitInput& input);
std::optional<StageCoder> fit_stage_coder(const FitInput& input);

}  // namespace pgexact
