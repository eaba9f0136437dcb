// How short codes lie in memory. They are derived from int8 codes in the worker, and never stored.
//
// A row is scaled to length 1 and rotated onto the principal axes. Its leading dimensions are cut
// into three sections of a few bits a dimension, and of the rest, the tail, only the length is
// kept. docs/internals/bounds.md proves the bound that this gives.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "codec/short/formulas.h"

namespace pgexact {

struct ShortLayout {
  static constexpr size_t sections = 3;
  static constexpr std::array<size_t, sections> bits{4, 4, 2};
  static constexpr size_t unit_dims = 16;    // a section has a whole number of units
  static constexpr size_t most_dims = 1024;  // of all sections together

  // Rows lie in blocks. A block is a ShortRows, then lines of 64 bytes in which each row has 4:
  // byte j of a row's 4 holds dimensions j, j + 4, … of the line's 8 or 16, lowest bits first.
  static constexpr size_t block_rows = 16;
  static constexpr size_t line_bytes = 4 * block_rows;

  std::array<size_t, sections> dims;

  constexpr size_t coded_dims() const { return dims[0] + dims[1] + dims[2]; }
  size_t code_bytes() const {
    return (dims[0] * bits[0] + dims[1] * bits[1] + dims[2] * bits[2]) / 8;
  }
  size_t block_bytes() const;
};

// What each row of a block has besides its code.
struct ShortRows {
  std::array<float, ShortLayout::block_rows> lengths;  // negative for a free slot
  std::array<float, ShortLayout::block_rows> offsets;  // of the row's bound coefficients
  // A byte for each section's error and one for the tail's length, in the block's units, rounded
  // up.
  std::array<uint32_t, ShortLayout::block_rows> errors;
};

inline size_t ShortLayout::block_bytes() const {
  return sizeof(ShortRows) + block_rows * code_bytes();
}

// A query's int16 codes, rotated and rounded to bytes.
struct ShortQuery : ShortWeights {
  std::vector<int8_t> codes;
};

}  // namespace pgexact
