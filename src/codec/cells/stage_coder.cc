#include "codec/cells/stage_coder.h"

#include <limits>

#include "codec/int8/cpu_pass.h"

namespace pgexact {
namespace {

// Neither a field of a BlockHead nor its weight may be larger, so that their product is finite.
constexpr double largest_term = 1e18;
// For the kernel's float32 arithmetic, on a query and a row of length 1.
constexpr double arithmetic_margin = 2e-4;
// For the rounding of the cutoff's terms, which may be far larger than their sum.
constexpr double term_margin = 0x1p-19;

// Rounds up. The result may be too large for its field, and is for NaN.
uint32_t units_of(double value, float unit) {
  return value < 256 * double{unit} ? static_cast<uint32_t>(std::max(value, 0.0) / unit) + 1 : 256;
}

}  // namespace

std::optional<StageCutoff> stage_cutoff(const BoundCoefficients& coefficients,
                                        const StagedQuery& query, Candidate limit) {
  QueryCoefficients given = coefficients.coefficients;
  float least = 0;
  if (limit == no_candidate) {
    given.floor = 0;
    least = std::numeric_limits<float>::lowest();
  } else {
    const float bound = bound_of(limit);
    given = screening_coefficients(coefficients,
                                   coefficients.is_product != 0 ? bound : std::max(bound, 0.F));
  }
  const double length = given.scale * query.length;
  const std::array weights{(term_margin * std::abs(given.floor) - given.floor) / length,
                           given.offset_weight / length,
                           (1 + term_margin) * given.error_weight / length,
                           (1 + term_margin) * given.extent_weight / length};
  if (!std::ranges::all_of(weights, [](double one) { return std::abs(one) <= largest_term; }))
    return {};
  return StageCutoff{static_cast<float>(weights[0]),
                     static_cast<float>(weights[1]),
                     static_cast<float>(weights[2] * BlockHead::error_unit),
                     static_cast<float>(weights[3]),
                     least,
                     given.floor / length};
}

StageCoder::StageCoder(const Axes& axes, std::span<const Section> stages)
    : stages_(stages.begin(), stages.end()),
      sections_(axes, stages),
      sketch_rotation_(rotation_onto(axes.values, axes.dims, sketch_dims())) {}

void StageCoder::sketch(const EncodedRows& rows, int8_t* out) const {
  const RotatedRows rotated(rows, sketch_rotation_);
  for (size_t row = 0; row < rows.count; ++row, out += sketch_dims()) {
    const auto factor = static_cast<float>(sketch_scale / std::max(rotated.lengths[row], 1.0));
    std::transform(rotated.values[row], rotated.values[row] + sketch_dims(), out, [&](float value) {
      return static_cast<int8_t>(static_cast<int>(value * factor + 128.5F) - 128);
    });
  }
}

void StageCoder::clear(const StagedBlocks& blocks, size_t block) {
  blocks.heads()[block].words.fill(as_uint(-1));
  blocks.heads()[block].offsets = {};
  std::fill_n(blocks.slots() + block * block_lanes, block_lanes, no_slot);
  for (size_t s = 0; s < blocks.stages().size(); ++s) {
    const size_t bytes = blocks.stages()[s].code_bytes();
    std::fill_n(blocks.codes(s) + block * bytes, bytes, std::byte{0});
    blocks.errors(s)[block] = {};
  }
}

double StageCoder::encode(const EncodedRows& rows, std::span<const uint32_t> lanes,
                          const StagedBlocks& out) const {
  const RotatedRows rotated(rows, sections_.rotation());
  double looseness = 0;
  for (size_t i = 0; i < rows.count; ++i) {
    looseness +=
        encode_row(coefficients_of(rows)[i], rotated.values[i], rotated.lengths[i], lanes[i], out);
  }
  return looseness;
}

double StageCoder::encode_row(const RowCoefficients& given, const float* rotated, double length,
                              size_t lane, const StagedBlocks& out) const {
  const size_t block = lane / block_lanes;
  const size_t place = lane % block_lanes;
  const double inverse = 1 / (given.scale * length);
  bool fits = inverse >= 1 / largest_term && inverse <= largest_term;
  // It is rounded down, so that the row is no longer than 1.
  const uint32_t factor_word =
      as_uint(fits ? static_cast<float>(inverse * (1 - 0x1p-23)) : 1) & BlockHead::factor_bits;
  const double factor = as_float(factor_word);
  const double code_factor = fits ? given.scale * factor : 0;

  const double squares = std::pow(length * code_factor, 2);
  double leading_squares = 0;
  double looseness = 0;
  for (size_t s = 0, first = 0; s < stages_.size(); first += stages_[s++].dims) {
    const float error =
        sections_.encode(s, rotated, static_cast<float>(code_factor),
                         out.codes(s) + block * stages_[s].code_bytes() + 4 * place);
    leading_squares += squares_of(rotated + first, stages_[s].dims) * code_factor * code_factor;
    const double tail = sections_.tail(squares, leading_squares);
    const uint32_t error_units = units_of(error, StageErrors::error_unit);
    const uint32_t tail_units = units_of(tail, StageErrors::tail_unit);
    fits = fits && std::max(error_units, tail_units) <= UINT8_MAX;
    out.errors(s)[block].errors[place] = static_cast<uint8_t>(error_units);
    out.errors(s)[block].tails[place] = static_cast<uint8_t>(tail_units);
    looseness += error + (s + 1 == stages_.size() ? tail : 0);
  }

  const uint32_t error_units = units_of(given.error * factor, BlockHead::error_unit);
  const double extent = given.extent * factor;
  const double offset = given.offset * factor;
  fits = fits && error_units <= UINT8_MAX && std::abs(extent) <= largest_term / 2 &&
         std::abs(offset) <= largest_term;
  BlockHead& head = out.heads()[block];
  head.words[place] = factor_word;
  head.offsets[place] = fits ? static_cast<float>(offset) : NAN;
  if (fits) {
    const uint32_t exponent = (as_uint(static_cast<float>(std::abs(extent))) >> 23) + 1;
    head.words[place] |= exponent << 8 | error_units;
  }
  return looseness;
}

std::optional<StagedQuery> StageCoder::encode_query(std::span<const int16_t> codes) const {
  const std::vector<float> values(codes.begin(), codes.end());
  StagedQuery query{{}, {}, std::sqrt(squares_of(values.data(), values.size()))};
  if (query.length == 0) return {};
  std::vector<float> rotated(sections_.rotation().columns);
  simd::multiply(values.data(), 1, sections_.rotation(), rotated.data());
  for (float& value : rotated) value = static_cast<float>(value / query.length);
  for (size_t i = 0; i < sketch_dims(); ++i) {
    query.sketch.push_back(static_cast<int16_t>(rotated[i] * query_sketch_scale));
  }

  query.stages.resize(stages_.size());
  double margin = 3 * sections_.rounding() + arithmetic_margin;
  double leading_squares = 0;
  for (size_t s = 0, first = 0; s < stages_.size(); first += stages_[s++].dims) {
    const QuerySection section =
        code_section(OneThread(), stages_[s].dims, stages_[s].bits, &rotated[first],
                     sections_.steps() + first, query.stages[s].codes.data());
    leading_squares += section.squares;
    query.stages[s].weights = {
        section.scale,
        static_cast<float>(section.shift + section.error * sections_.reach(s) +
                           std::exchange(margin, 0)),
        static_cast<float>(std::sqrt(section.squares) * StageErrors::error_unit),
        static_cast<float>(sections_.tail(1, leading_squares) * StageErrors::tail_unit)};
  }
  return query;
}

}  // namespace pgexact
