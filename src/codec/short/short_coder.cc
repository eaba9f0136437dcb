#include "codec/short/short_coder.h"

#include "codec/int8/int8_codec.h"

namespace pgexact {
namespace {

// Keeps a damaged row's NaN, which must reach the bound so that it rules nothing out.
void raise_to(float& largest, float value) {
  if (!(value <= largest) && !std::isnan(largest)) largest = value;
}

}  // namespace

std::vector<Section> sections_of(const ShortLayout& layout) {
  std::vector<Section> sections(ShortLayout::sections);
  for (size_t s = 0; s < sections.size(); ++s) sections[s] = {layout.dims[s], ShortLayout::bits[s]};
  return sections;
}

void ShortCoder::encode(const EncodedRows& rows, std::byte* out, ShortBlock* blocks) const {
  constexpr size_t sections = ShortLayout::sections;
  constexpr size_t block_rows = ShortLayout::block_rows;
  const RotatedRows rotated(rows, rotation());
  for (size_t first = 0; first < rows.count; first += block_rows, out += layout_.block_bytes()) {
    std::fill_n(out, layout_.block_bytes(), std::byte{0});
    auto& own = *reinterpret_cast<ShortRows*>(out);
    ShortBlock& block = *blocks++ = {};
    std::array<Errors, block_rows> errors{};
    for (size_t i = 0; i < block_rows; ++i) {
      const RowCoefficients& given = coefficients_of(rows)[first + i];
      const double length = rotated.lengths[first + i];
      own.lengths[i] = given.scale < 0 ? -1 : static_cast<float>(given.scale * length);
      own.offsets[i] = given.offset;
      raise_to(block.largest_error, given.error);
      raise_to(block.largest_extent, given.extent);
      if (length == 0) continue;
      errors[i] = encode_row(rotated.values[first + i], length, out + sizeof own + 4 * i);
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
  Errors errors{};
  for (size_t s = 0; s < ShortLayout::sections; ++s) {
    errors[s] = sections_.encode(s, rotated, static_cast<float>(1 / length), out);
    out += Section{layout_.dims[s], ShortLayout::bits[s]}.code_bytes();
  }
  errors.back() = static_cast<float>(
      sections_.tail(1, squares_of(rotated, layout_.coded_dims()) / (length * length)));
  return errors;
}

ShortQuery ShortCoder::encode_query(std::span<const int16_t> codes) const {
  const std::vector<float> values(codes.begin(), codes.end());
  std::vector<float> rotated(rotation().columns);
  simd::multiply(values.data(), 1, rotation(), rotated.data());
  std::vector<int8_t> bytes(layout_.coded_dims());
  const ShortWeights weights = code_query(OneThread(), query_coding(), rotated.data(),
                                          squares_of(values.data(), values.size()), bytes.data());
  return {weights, std::move(bytes)};
}

QueryCoding ShortCoder::query_coding() const {
  return {layout_,
          sections_.steps(),
          sections_.rounding(),
          {sections_.reach(0), sections_.reach(1), sections_.reach(2)}};
}

}  // namespace pgexact
