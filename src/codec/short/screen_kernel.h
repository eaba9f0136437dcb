// The pass over short codes: it marks the rows that a query's cutoff cannot rule out.
#pragma once

#include <span>

#include "codec/int8/formulas.h"
#include "codec/short/layout.h"

namespace pgexact::simd {

// The most rows of one call.
inline constexpr size_t screen_rows = 128;
using RowBits = std::array<uint64_t, screen_rows / 64>;

// One query's input and output.
struct ShortScreen {
  const ShortQuery* query;
  QueryCoefficients cutoff;  // a row is ruled out if its closeness() is certainly under the floor

  std::array<float, screen_rows> closenesses;  // upper bounds; meaningful only where kept
  RowBits kept;                                // neither free nor ruled out
  RowBits likely;  // to pass the cutoff, and so to tighten it; meaningful only where kept
};

struct ShortBlocks {
  const ShortLayout& layout;
  const std::byte* rows;
  std::span<const ShortBlock> blocks;
};

void screen_short(const ShortBlocks& in, std::span<ShortScreen* const> queries);

}  // namespace pgexact::simd
