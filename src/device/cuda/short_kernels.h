// Launchers of the kernels that write short codes and make a pass over them, in the steps of
// device/gpu/seeded_pass.h. A launcher only queues its work.
#pragma once

#include "device/cuda/scan_kernels.h"
#include "device/gpu/seeded_pass.h"

namespace pgexact::cuda {

// More queries than this read the int8 codes once in less time than they read their survivors.
inline constexpr size_t most_short_queries = 12;

// A ShortCoder and its blocks, in device memory.
struct ShortView {
  QueryCoding coding;
  const float* rotation;  // as in a simd::RightFactor
  uint32_t rotated_dims;  // its columns
  uint32_t block_bytes;
  const std::byte* codes;
  const ShortBlock* blocks;
};

struct ShortPass : PassInput {
  ShortView view{};
  std::array<SeededQuery, most_short_queries> requests{};
  uint32_t bins = 0;
  uint32_t most_survivors = 0;  // of a query; one that has more is given up

  // In pinned host memory, by query.
  SeededResult* results = nullptr;
  Candidate* out = nullptr;  // most_seeded_candidates each

  // In device memory, by range, then query.
  int16_t* query_codes = nullptr;  // code_dims each
  float* rotated = nullptr;
  int8_t* short_codes = nullptr;  // rotated_dims each
  ShortWeights* weights = nullptr;

  // In device memory, by query.
  float* gaps = nullptr;
  float* guesses = nullptr;  // the lowest bits say which of a warp's rows, as guessed_slot() does
  Candidate* seeds = nullptr;
  uint32_t* survivors = nullptr;
  SeededResult* tallies = nullptr;
};

// A warp has 64 slots, and keeps a guess for each pair of rows of its four blocks.
PGEXACT_PORTABLE uint32_t guessed_slot(uint32_t index, uint32_t guess_bits) {
  return index / 8 * 64 + guess_bits % 8 / 2 * 16 + index % 8 * 2 + guess_bits % 2;
}

// Copies `count` pieces of equal size to the places in `to` that their numbers give.
void launch_scatter(cudaStream_t stream, const uint32_t* numbers, size_t count,
                    std::span<const std::byte> pieces, void* to);

// Codes the queries, and computes every slot's least gap and the guesses.
void launch_short_bounds(cudaStream_t stream, const ShortPass& pass);
// Makes each query's result from the output of launch_short_bounds().
void launch_refine(cudaStream_t stream, const ShortPass& pass);

}  // namespace pgexact::cuda
