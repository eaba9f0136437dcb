// Kernels that find the rows that have all of a pattern's bits.
//
// They work on a strip of rows that has been turned into one bitmap for each bit. A pattern then
// costs an AND for each of its own bits, and only until no row is left.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace pgexact::simd {

inline constexpr size_t strip_rows = 512;

// Bit r % 64 of word r / 64 is row r's.
using RowBitmap = std::array<uint64_t, strip_rows / 64>;

// Takes one word of each row, at [r % 64][r / 64], and leaves the bitmaps of that word's bits; or
// the other way round.
void transpose_bits(std::span<RowBitmap, 64> block);

// The rows that have all of these bits. False, with `out` undefined, if there are none.
bool rows_with_all(const RowBitmap* strip, std::span<const uint32_t> bits, RowBitmap& out);

}  // namespace pgexact::simd
