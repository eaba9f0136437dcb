// Turns int8 rows and their queries into short codes, for one set of axes and one layout.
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

class ShortCoder {
 public:
  // There must be an axis for each coded dimension.
  ShortCoder(const Axes& axes, const ShortLayout& layout);

  const ShortLayout& layout() const { return layout_; }

  // The rows are a whole number of blocks, and may be free or damaged.
  void encode(const EncodedRows& rows, std::byte* out, ShortBlock* blocks) const;
  ShortQuery encode_query(std::span<const int16_t> codes) const;
  // For a device that codes queries itself.
  const simd::RightFactor& rotation() const { return rotation_; }
  QueryCoding query_coding() const { return {layout_, steps_.data(), rounding_, reaches_}; }

 private:
  using Errors = std::array<float, ShortLayout::sections + 1>;

  Errors encode_row(const float* rotated, double length, std::byte* out) const;

  ShortLayout layout_;
  simd::RightFactor rotation_;
  double rounding_;
  std::vector<float> steps_;
  // For each section. A row whose codes are past its reach adds that much times the weight to its
  // error.
  std::array<double, ShortLayout::sections> reaches_{};
  std::array<double, ShortLayout::sections> reach_weights_{};
};

}  // namespace pgexact
