#include "codec/int8/encode_rows.h"

#include "codec/int8/packing_kernel.h"

namespace pgexact {
namespace {

// Rotates a few rows together, and then gives each one's projected residual in turn.
class ProjectedRows {
 public:
  ProjectedRows(const Projection& projection, Quantiser& quantiser, const Rows& rows)
      : projection_(projection),
        rotated_(rows.count, projection.dims()),
        values_(projection.dims()) {
    FloatMatrix units(rows.count, rows.shape.dims);
    for (size_t i = 0; i < rows.count; ++i) {
      stats_.push_back(quantiser.unit_residual(rows[i], units[i]));
    }
    simd::multiply(units[0], rows.count, projection.rotation, rotated_[0]);
  }

  CodeStats encode(size_t row, const CodeLimits& limits, int16_t* codes) {
    CodeStats stats = stats_[row];
    const double length = stats.code_norm;
    const float* unit = rotated_[row];
    const Tail tail = tail_for(dot_product(unit, unit, values_.size()), projection_.rounding);
    simd::Spread spread{};
    for (size_t i = 0; i < values_.size(); ++i) {
      values_[i] = length * (i + tail_dims < values_.size() ? unit[i] : tail.element);
      spread.largest = std::max(spread.largest, std::abs(values_[i]));
    }
    spread.squares = 1.001 * length * length;
    quantise(values_, spread, limits, stats, codes);
    stats.error += length * tail.error;
    return std::isinf(stats_[row].error) ? unbounded_stats() : stats;
  }

 private:
  const Projection& projection_;
  FloatMatrix rotated_;
  std::vector<CodeStats> stats_;
  std::vector<double> values_;
};

}  // namespace

void encode_rows(ThreadPool& pool, const Coding& coding, CodeLimits limits, const Rows& rows,
                 std::span<CodeStats> out, const StoreCodes& store) {
  const size_t step =
      round_up(divide_up(size_t{1} << (coding.projection ? 15 : 17), rows.shape.dims), 16);
  pool.run(divide_up(rows.count, step), [&](size_t part) {
    const Range own = Range{part * step, step}.within({0, rows.count});
    Quantiser quantiser(coding.centre, limits);
    std::optional<ProjectedRows> projected;
    if (coding.projection) projected.emplace(*coding.projection, quantiser, rows.slice(own));
    const Array<int16_t> codes(coding.dims() + simd::run_dims);
    std::fill_n(&codes[coding.dims()], simd::run_dims, 0);
    for (size_t i = own.first; i < own.end(); ++i) {
      out[i] = projected ? projected->encode(i - own.first, limits, codes.data())
                         : quantiser.encode(rows[i], codes.data());
      store(i, codes.data());
    }
  });
}

}  // namespace pgexact
