#include "codec/short/section_coder.h"

#include <cstring>

#include "codec/int8/int8_codec.h"

namespace pgexact {
namespace {

// In spreads: the steps that leave the least error in a normal distribution.
float step_for(size_t bits) { return bits == 4 ? 0.335F : 0.996F; }

size_t total_dims(std::span<const Section> sections) {
  size_t dims = 0;
  for (const Section& section : sections) dims += section.dims;
  return dims;
}

}  // namespace

RotatedRows::RotatedRows(const EncodedRows& rows, const simd::RightFactor& rotation)
    : values(rows.count, rotation.columns), lengths(rows.count) {
  const size_t dims = rotation.rows;
  FloatMatrix codes(rows.count, dims);
  size_t used_end = 0;
  for (size_t row = 0; row < rows.count; ++row) {
    if (coefficients_of(rows)[row].scale < 0) continue;
    used_end = row + 1;
    std::copy_n(codes_of(rows) + row * dims, dims, codes[row]);
    lengths[row] = std::sqrt(squares_of(codes[row], dims));
  }
  simd::multiply(codes.values.data(), used_end, rotation, values.values.data());
}

SectionCoder::SectionCoder(const Axes& axes, std::span<const Section> sections)
    : rotation_(rotation_onto(axes.values, axes.dims, total_dims(sections))),
      rounding_(rotation_rounding(axes.dims, total_dims(sections))) {
  // A query's margin counts on spreads whose squares sum to about 1 at most.
  const auto most = static_cast<float>(
      1 / std::sqrt(std::max(1.0, squares_of(axes.spreads.data(), total_dims(sections)))));
  for (const Section& section : sections) {
    const size_t first = steps_.size();
    const float step = step_for(section.bits);
    float largest = 0;
    for (size_t dim = first; dim < first + section.dims; ++dim) {
      steps_.push_back(step * std::max(axes.spreads[dim] * most, 1e-4F));
      largest = std::max(largest, steps_.back());
    }
    const double root = std::sqrt(static_cast<double>(section.dims));
    sections_.push_back(
        {section, first, 1.1 * root / step, root * largest / (2 * largest_query_code)});
  }
}

float SectionCoder::encode(size_t section, const float* rotated, float factor,
                           std::byte* out) const {
  const CodedSection& own = sections_[section];
  const float middle = middle_code(own.bits);
  const size_t line_dims = 32 / own.bits;
  float error_squares = 0;
  float code_squares = 0;
  for (size_t dim = own.first; dim < own.first + own.dims; out += ShortLayout::line_bytes) {
    uint32_t word = 0;
    for (size_t i = 0; i < line_dims; ++i, ++dim) {
      const float value = rotated[dim] * factor;
      const auto code =
          static_cast<uint32_t>(std::clamp(value / steps_[dim] + middle + 0.5F, 0.F, 2 * middle));
      const float centred = static_cast<float>(code) - middle;
      const float error = value - centred * steps_[dim];
      error_squares += error * error;
      code_squares += centred * centred;
      word |= code << (i % 4 * 8 + i / 4 * own.bits);
    }
    std::memcpy(out, &word, sizeof word);
  }
  const double past_reach = std::max(0.0, std::sqrt(double{code_squares}) - own.reach);
  return static_cast<float>(1.001 * (std::sqrt(error_squares) + past_reach * own.reach_weight) +
                            1e-6);
}

double SectionCoder::tail(double squares, double leading_squares) const {
  return std::sqrt(std::max(squares - leading_squares, 0.0) + 3 * rounding_);
}

}  // namespace pgexact
