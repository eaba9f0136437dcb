#include "codec/short/short_coder.h"

#include <cstring>

#include "codec/int8/int8_codec.h"

namespace pgexact {
namespace {

constexpr size_t sections = ShortLayout::sections;
constexpr size_t block_rows = ShortLayout::block_rows;

// In spreads: the steps that leave the least error in a normal distribution.
float step_for(size_t bits) { return bits == 4 ? 0.335F : 0.996F; }

double squares_of(const float* values, size_t count) { return dot_product(values, values, count); }

// A damaged row's NaN must reach the bound, which then rules nothing out.
void raise_to(float& largest, float value) {
  if (!(value <= largest) && !std::isnan(largest)) largest = value;
}

}  // namespace

ShortCoder::ShortCoder(const Axes& axes, const ShortLayout& layout)
    : layout_(layout),
      rotation_(rotation_onto(axes.values, axes.dims, layout.coded_dims())),
      rounding_(rotation_rounding(axes.dims, layout.coded_dims())) {
  // The margin in code_query() counts on spreads whose squares sum to about 1 at most.
  const auto most = static_cast<float>(
      1 / std::sqrt(std::max(1.0, squares_of(axes.spreads.data(), layout.coded_dims()))));
  for (size_t s = 0; s < sections; ++s) {
    const float step = step_for(ShortLayout::bits[s]);
    float largest = 0;
    for (size_t i = 0; i < layout.dims[s]; ++i) {
      steps_.push_back(step * std::max(axes.spreads[steps_.size()] * most, 1e-4F));
      largest = std::max(largest, steps_.back());
    }
    const double root = std::sqrt(static_cast<double>(layout.dims[s]));
    reaches_[s] = 1.1 * root / step;
    reach_weights_[s] = root * largest / (2 * largest_query_code);
  }
}

void ShortCoder::encode(const EncodedRows& rows, std::byte* out, ShortBlock* blocks) const {
  const size_t dims = rotation_.rows;
  std::vector<float> values(rows.count * dims);
  size_t used_end = 0;
  for (size_t row = 0; row < rows.count; ++row) {
    if (coefficients_of(rows)[row].scale < 0) continue;
    used_end = row + 1;
    std::copy_n(codes_of(rows) + row * dims, dims, &values[row * dims]);
  }
  std::vector<float> rotated(rows.count * rotation_.columns);
  simd::multiply(values.data(), used_end, rotation_, rotated.data());

  for (size_t first = 0; first < rows.count; first += block_rows, out += layout_.block_bytes()) {
    std::fill_n(out, layout_.block_bytes(), std::byte{0});
    auto& own = *reinterpret_cast<ShortRows*>(out);
    ShortBlock& block = *blocks++ = {};
    std::array<Errors, block_rows> errors{};
    for (size_t i = 0; i < block_rows; ++i) {
      const RowCoefficients& given = coefficients_of(rows)[first + i];
      const double length = std::sqrt(squares_of(&values[(first + i) * dims], dims));
      own.lengths[i] = given.scale < 0 ? -1 : static_cast<float>(given.scale * length);
      own.offsets[i] = given.offset;
      raise_to(block.largest_error, given.error);
      raise_to(block.largest_extent, given.extent);
      if (length == 0) continue;
      errors[i] =
          encode_row(&rotated[(first + i) * rotation_.columns], length, out + sizeof own + 4 * i);
      for (size_t s = 0; s <= sections; ++s) raise_to(block.error_units[s], errors[i][s] / 254);
    }
    for (size_t i = 0; i < block_rows; ++i) {
      for (size_t s = 0; s <= sections; ++s) {
        if (errors[i][s] == 0) continue;
        own.errors[i] |= static_cast<uint32_t>(errors[i][s] / block.error_units[s] + 1) << 8 * s;
      }
    }
  }
}

// `out` is the row's four bytes of the block's first line.
ShortCoder::Errors ShortCoder::encode_row(const float* rotated, double length,
                                          std::byte* out) const {
  const auto to_unit = static_cast<float>(1 / length);
  Errors errors{};
  for (size_t s = 0, dim = 0; s < sections; ++s) {
    const size_t bits = ShortLayout::bits[s];
    const float middle = middle_code(bits);
    const size_t line_dims = 32 / bits;
    float error_squares = 0;
    float code_squares = 0;
    for (const size_t end = dim + layout_.dims[s]; dim < end; out += ShortLayout::line_bytes) {
      uint32_t word = 0;
      for (size_t i = 0; i < line_dims; ++i, ++dim) {
        const float value = rotated[dim] * to_unit;
        const auto code =
            static_cast<uint32_t>(std::clamp(value / steps_[dim] + middle + 0.5F, 0.F, 2 * middle));
        const float centred = static_cast<float>(code) - middle;
        const float error = value - centred * steps_[dim];
        error_squares += error * error;
        code_squares += centred * centred;
        word |= code << (i % 4 * 8 + i / 4 * bits);
      }
      std::memcpy(out, &word, sizeof word);
    }
    const double past_reach = std::max(0.0, std::sqrt(double{code_squares}) - reaches_[s]);
    errors[s] = static_cast<float>(
        1.001 * (std::sqrt(error_squares) + past_reach * reach_weights_[s]) + 1e-6);
  }
  const double kept = squares_of(rotated, layout_.coded_dims()) / (length * length);
  errors[sections] = static_cast<float>(std::sqrt(1 - std::min(kept, 1.0) + 3 * rounding_));
  return errors;
}

ShortQuery ShortCoder::encode_query(std::span<const int16_t> codes) const {
  const std::vector<float> values(codes.begin(), codes.end());
  std::vector<float> rotated(rotation_.columns);
  simd::multiply(values.data(), 1, rotation_, rotated.data());
  std::vector<int8_t> bytes(layout_.coded_dims());
  const ShortWeights weights = code_query(OneThread(), query_coding(), rotated.data(),
                                          squares_of(values.data(), values.size()), bytes.data());
  return {weights, std::move(bytes)};
}

}  // namespace pgexact
