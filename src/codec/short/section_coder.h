// Rotates rows onto their leading axes, and rounds each section of those to a few bits a dimension.
// Both layouts of short codes are made with it.
//
// Any axes and any spreads give valid bounds, since every error is measured; good ones give tight
// bounds. It does not change once it is made, so any number of threads may share it.
#pragma once

#include "codec/axes.h"
#include "codec/codec.h"
#include "codec/short/query_coding.h"

namespace pgexact {

// Unit vectors that are close to orthogonal, those along which the rows vary most first.
struct Axes {
  size_t dims;
  FloatMatrix values;          // an axis in each row
  std::vector<float> spreads;  // along each: the root mean square of rows of length 1
};

// Consecutive rotated dimensions, a multiple of 16, with 4 or 2 bits for each.
struct Section {
  size_t dims;
  size_t bits;

  // The bytes that a block's codes take. See ShortLayout for how they lie.
  constexpr size_t code_bytes() const { return ShortLayout::block_rows * dims * bits / 8; }
  bool operator==(const Section&) const = default;
};

// The int8 codes of some rows, rotated. A free slot counts as a row of zeros.
struct RotatedRows {
  RotatedRows(const EncodedRows& rows, const simd::RightFactor& rotation);

  FloatMatrix values;
  std::vector<double> lengths;  // of the codes, before the rotation
};

class SectionCoder {
 public:
  // There must be an axis for each dimension of the sections.
  SectionCoder(const Axes& axes, std::span<const Section> sections);

  const simd::RightFactor& rotation() const { return rotation_; }
  // How far rotating may misplace a vector of length 1.
  double rounding() const { return rounding_; }
  // The distance between neighbouring codes, for each dimension.
  const float* steps() const { return steps_.data(); }
  // A query allows for its own rounding against codes that are this far from the middle code.
  double reach(size_t section) const { return sections_[section].reach; }

  // Rounds one section of a rotated row, which `factor` scales to a length of at most 1. `out` is
  // the row's four bytes in the section's first line. Returns an upper bound on the error.
  float encode(size_t section, const float* rotated, float factor, std::byte* out) const;
  // An upper bound on the length of what a row has outside some leading dimensions, from the
  // squares of its length and of its length in them. Both are at most 1.
  double tail(double squares, double leading_squares) const;

 private:
  struct CodedSection : Section {
    size_t first;  // dimension
    double reach;
    double reach_weight;  // what a row adds to its error for each unit that it is past the reach
  };

  simd::RightFactor rotation_;
  double rounding_;
  std::vector<float> steps_;
  std::vector<CodedSection> sections_;
};

inline double squares_of(const float* values, size_t count) {
  return dot_product(values, values, count);
}

}  // namespace pgexact
