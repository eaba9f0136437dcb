// Kernels that count bits, for passes and for joins. A string is a whole number of 64-bit words.
#pragma once

#include "codec/bits/formulas.h"
#include "codec/codec.h"

namespace pgexact::simd {

BitCount count_bits(std::span<const std::byte> string);

// Each row's bit_bound() for an encoded query. `upcoming` is prefetched meanwhile.
void bit_bounds(std::span<const std::byte> query, const EncodedRows& rows, const void* upcoming,
                float* out);

// A join keeps its rows in panels, which have the first word of each row, then the second, and so
// on.
inline constexpr size_t bit_panel_rows = 16;

struct NearRow {
  uint32_t row;
  uint32_t differing;
};

// Lists the rows of these panels that differ from the query in at most so many bits, and returns
// their number.
size_t near_rows(std::span<const uint64_t> query, const uint64_t* panels, Range which,
                 uint32_t most_differing, NearRow* out);

}  // namespace pgexact::simd
