// Screens blocks of short codes for several queries, a stage at a time.
//
// It reads a stage of a block only if one of the block's rows is still alive for some query, and
// multiplies it only with those queries. Every instruction set gives a row the same integer
// products.
#pragma once

#include "codec/cells/stage_coder.h"

namespace pgexact::simd {

inline constexpr size_t most_screen_queries = 32;
// Of a block and a query. Their sums must stay in the cache from one stage to the next.
inline constexpr size_t most_screen_pairs = 2048;

// The most blocks of one call for so many queries.
constexpr size_t most_screen_blocks(size_t queries) {
  return std::min<size_t>(256, most_screen_pairs / queries);
}

struct ScreenQuery {
  const StagedQuery* query;
  StageCutoff cutoff;
  const uint16_t* lanes;  // for each block of the call, a bit for each lane to judge; null for all
};

// The rows of one block that one query's cutoff did not rule out.
struct Survivors {
  Survivors(uint32_t its_block, uint16_t its_query) : block(its_block), query(its_query) {}

  uint32_t block;
  uint16_t query;  // its place in the call
  uint16_t lanes = 0;
  uint16_t likely = 0;  // the lanes whose guess passes the cutoff too
  std::array<float, block_lanes> slacks;
  // The slacks with only guessed_error_share of the errors and the tail.
  std::array<float, block_lanes> guesses;
};

// A block to screen, and a bit for each query that it is for. Bits past the last query are ignored.
struct ScreenedBlock {
  uint32_t number;
  uint32_t queries = UINT32_MAX;
};

struct Screen {
  const StagedBlocks& codes;
  // They need not be consecutive. A long list is quicker than several short ones, since each stage
  // of a call begins by waiting for memory.
  std::span<const ScreenedBlock> blocks;
  size_t stages;  // to read at most; at least 1
  std::span<const ScreenQuery> queries;
};

// Appends to `out`.
void screen_stages(const Screen& screen, std::vector<Survivors>& out);

}  // namespace pgexact::simd
