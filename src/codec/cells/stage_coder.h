// Turns int8 rows and their queries into short codes in stages. See codec/cells/stage_layout.h.
//
// docs/internals/bounds.md proves the bound that they give. A coder does not change once it is
// made, so any number of threads may share it.
#pragma once

#include "codec/cells/stage_layout.h"

namespace pgexact {

// What stands for a length of 1 in a row's sketch, and in a query's.
inline constexpr double sketch_scale = 127;
inline constexpr double query_sketch_scale = 16'000;

// What a stage adds to the upper bound on the product of a query and a row, both of length 1:
// `scale` times the product of their codes, `shift`, and `error_weight` times the row's error. All
// later dimensions add at most `tail_weight` times the row's tail.
struct StageWeights {
  float scale;
  float shift;
  float error_weight;
  float tail_weight;
};

// A query's int16 codes, scaled to length 1, rotated, and rounded to bytes.
struct StagedQuery {
  struct Stage {
    std::array<int8_t, stage_dims> codes;
    StageWeights weights;
  };

  std::vector<Stage> stages;
  std::vector<int16_t> sketch;  // its leading dimensions, to multiply with the rows' sketches
  double length;                // of the int16 codes
};

// A row's slack is the upper bound on its product with the query, plus these weights times the
// fields of its BlockHead. The row is ruled out if its slack is under `least`.
struct StageCutoff {
  float factor_weight;
  float offset_weight;
  float error_weight;
  float extent_weight;
  float least;
  double floor;  // what the limit asks of a row's closeness, for a query of length 1

  // An upper bound on the closeness of a row that survived. The row is ruled out by any later
  // cutoff of the same query whose floor is over this.
  float ceiling(float slack, float factor) const {
    const double closeness = floor + slack * (1 + 0x1p-13) / factor;
    return static_cast<float>(closeness + 0x1p-22 * std::abs(closeness) + 1e-37);
  }
};

// Rules out only rows whose candidates come after the limit. With no limit, it rules out no row,
// and a slack divided by the row's factor ranks the row. Empty if float32 cannot hold the weights.
std::optional<StageCutoff> stage_cutoff(const BoundCoefficients& coefficients,
                                        const StagedQuery& query, Candidate limit);

class StageCoder {
 public:
  // There must be an axis for each dimension of the stages.
  StageCoder(const Axes& axes, std::span<const Section> stages);

  std::span<const Section> stages() const { return stages_; }

  // A row's sketch is a byte for each dimension of its first stage. Rows are ordered by them.
  size_t sketch_dims() const { return stages_[0].dims; }
  void sketch(const EncodedRows& rows, int8_t* out) const;

  // Makes every lane of a block empty.
  static void clear(const StagedBlocks& blocks, size_t block);
  // Writes each row's code into a lane; lanes are numbered through all the blocks. The rows may be
  // free or damaged, and threads may fill different lanes of one block at once. Returns the sum of
  // the rows' errors and last tails.
  double encode(const EncodedRows& rows, std::span<const uint32_t> lanes,
                const StagedBlocks& out) const;

  // Empty for a query of zeros.
  std::optional<StagedQuery> encode_query(std::span<const int16_t> codes) const;

 private:
  double encode_row(const RowCoefficients& given, const float* rotated, double length, size_t lane,
                    const StagedBlocks& out) const;

  std::vector<Section> stages_;
  SectionCoder sections_;
  simd::RightFactor sketch_rotation_;
};

}  // namespace pgexact
