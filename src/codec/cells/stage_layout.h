// How the cpu device's short codes lie in memory.
//
// A stage is one section of a row's code, with the section's error and the length of all that
// follows it. Each stage has an array of its own, so a pass reads it only for the blocks in which
// the earlier stages left a row alive. A block has 16 rows from anywhere in the index, and carries
// their slots.
#pragma once

#include "codec/short/section_coder.h"

namespace pgexact {

inline constexpr size_t block_lanes = ShortLayout::block_rows;
// A stage has this many dimensions, which make one tile of AMX; or half as many at 4 bits. The
// first stage has 4 bits.
inline constexpr size_t stage_dims = 64;
inline constexpr size_t most_stages = ShortLayout::most_dims / stage_dims;
inline constexpr uint32_t no_slot = UINT32_MAX;  // in a lane that has no row

// The bound coefficients of a block's rows. Each is multiplied by its row's factor, which scales
// the row to a length of just under 1.
struct BlockHead {
  static constexpr float error_unit = 0x1p-10F;
  static constexpr uint32_t factor_bits = 0xffff0000U;

  static float factor_in(uint32_t word) { return as_float(word & factor_bits); }

  // Bits 16 to 31 are those of the factor as a float, whose other bits are 0. It is negative in a
  // lane that has no row. Bits 8 to 15 are the exponent of a power of 2 that is at least the
  // extent. Bits 0 to 7 are the error in units, rounded up.
  std::array<uint32_t, block_lanes> words;
  // NaN for a row that these fields cannot describe, which then survives every stage.
  std::array<float, block_lanes> offsets;
};

// What one stage leaves unknown of a block's rows, in these units and rounded up.
struct StageErrors {
  static constexpr float error_unit = 0x1p-9F;
  static constexpr float tail_unit = 1.F / 254;

  std::array<uint8_t, block_lanes> errors;  // of rounding the section
  std::array<uint8_t, block_lanes> tails;   // the length outside this section and the earlier ones
};

// Owns the arrays of some blocks. They are undefined until they are written.
class StagedBlocks {
 public:
  StagedBlocks(std::span<const Section> stages, size_t count)
      : stages_(stages.begin(), stages.end()), count_(count), bytes_(count * block_bytes(stages)) {
    size_t start = count * (sizeof(BlockHead) + block_lanes * sizeof(uint32_t));
    for (const Section& stage : stages) {
      code_starts_.push_back(std::exchange(start, start + count * stage.code_bytes()));
    }
    errors_start_ = start;
  }

  static size_t block_bytes(std::span<const Section> stages) {
    size_t bytes = sizeof(BlockHead) + block_lanes * sizeof(uint32_t);
    for (const Section& stage : stages) bytes += stage.code_bytes() + sizeof(StageErrors);
    return bytes;
  }

  std::span<const Section> stages() const { return stages_; }
  size_t count() const { return count_; }

  // Each of these is an array by block, except that the slots go by lane.
  BlockHead* heads() const { return reinterpret_cast<BlockHead*>(bytes_.data()); }
  uint32_t* slots() const { return reinterpret_cast<uint32_t*>(heads() + count_); }
  std::byte* codes(size_t stage) const { return &bytes_[code_starts_[stage]]; }
  StageErrors* errors(size_t stage) const {
    return reinterpret_cast<StageErrors*>(&bytes_[errors_start_]) + stage * count_;
  }

 private:
  std::vector<Section> stages_;
  size_t count_;
  Array<std::byte> bytes_;
  std::vector<size_t> code_starts_;
  size_t errors_start_;
};

}  // namespace pgexact
