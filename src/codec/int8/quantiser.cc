#include "codec/int8/quantiser.h"

#include <algorithm>

#include "codec/int8/packing_kernel.h"

namespace pgexact {

Centre centre_around(Metric metric, std::span<const double> point) {
  Centre centre{metric, {point.begin(), point.end()}};
  const Vector vector{point.data(), {Element::float64, point.size()}};
  if (!(norm(vector) <= largest_coded_norm)) {
    std::fill(centre.point.begin(), centre.point.end(), 0.0);
  } else if (metric == Metric::inner_product) {
    normalize(vector, centre.point.data());
  }
  return centre;
}

std::vector<double> median_point(std::span<const double> points, size_t dims) {
  std::vector<double> median(dims);
  std::vector<double> column(points.size() / dims);
  if (column.empty()) return median;
  const auto middle = column.begin() + static_cast<ptrdiff_t>(column.size() / 2);
  for (size_t dim = 0; dim < dims; ++dim) {
    for (size_t i = 0; i < column.size(); ++i) column[i] = points[i * dims + dim];
    std::nth_element(column.begin(), middle, column.end());
    median[dim] = *middle;
  }
  return median;
}

Centre centre_for(Metric metric, const Rows& rows) {
  // A centre need not be precise, and a small job should not spend its time on one.
  const size_t samples = std::min(rows.count, std::clamp<size_t>(rows.count / 32, 3, 31));
  const size_t dims = rows.shape.dims;
  std::vector<double> points(samples * dims);
  for (size_t i = 0; i < samples; ++i) {
    const Vector row = rows[i * rows.count / samples];
    if (metric == Metric::cosine) {
      normalize(row, &points[i * dims]);
    } else {
      row.copy_to(&points[i * dims]);
    }
  }
  return centre_around(metric, median_point(points, dims));
}

void quantise(std::span<const double> residual, const simd::Spread& spread,
              const CodeLimits& limits, CodeStats& stats, int16_t* codes) {
  const double length = limits.norm_of == NormOf::whole
                            ? std::sqrt(spread.squares)
                            : simd::largest_group_norm(residual.data(), residual.size());
  stats.scale = code_scale(spread.largest, length, limits);
  const simd::Rounding rounding =
      simd::round_to_codes(residual.data(), residual.size(), stats.scale, codes);
  stats.code_norm = stats.scale * std::sqrt(rounding.code_squares);
  stats.error = std::sqrt(rounding.error_squares);
}

Quantiser::Quantiser(const Centre& centre, CodeLimits limits)
    : centre_(centre),
      limits_(limits),
      dims_(centre.point.size()),
      residual_(dims_ + simd::run_dims) {
  std::fill_n(&residual_[dims_], simd::run_dims, 0);
}

CodeStats Quantiser::shift(const Vector& vector) {
  CodeStats stats{};
  spread_ = with_elements(vector.shape.element, vector.data, [&](const auto* xs) {
    double factor = 1;
    double amount = 1;
    if (centre_.metric == Metric::cosine) {
      factor = 1 / std::sqrt(simd::sums(Sum::product, xs, xs, dims_).main);
    } else if (centre_.metric == Metric::inner_product) {
      amount = stats.along_centre = simd::sums(Sum::product, xs, centre_.point.data(), dims_).main;
    }
    return simd::shift(xs, factor, centre_.point, amount, residual_.data());
  });
  stats.norm = std::sqrt(spread_.given_squares);
  return can_be_coded(centre_.metric, stats.norm) ? stats : unbounded_stats();
}

CodeStats Quantiser::encode(const Vector& vector, int16_t* codes) {
  CodeStats stats = shift(vector);
  if (std::isinf(stats.error)) {
    std::fill_n(codes, dims_, 0);
    return stats;
  }
  quantise({residual_.data(), dims_}, spread_, limits_, stats, codes);
  return stats;
}

CodeStats Quantiser::unit_residual(const Vector& vector, float* out) {
  CodeStats stats = shift(vector);
  if (std::isinf(stats.error)) {
    std::fill_n(out, dims_, 0);
    return stats;
  }
  stats.code_norm = std::sqrt(spread_.squares);
  const double inverse = 1 / std::max(stats.code_norm, smallest_residual);
  for (size_t i = 0; i < dims_; ++i) out[i] = static_cast<float>(residual_[i] * inverse);
  return stats;
}

CodeStats Quantiser::measure(const Vector& vector, double scale, const int8_t* codes) {
  CodeStats stats = shift(vector);
  if (std::isinf(stats.error)) return stats;
  for (size_t i = 0; i < dims_; ++i) {
    const double decoded = scale * codes[i];
    stats.code_norm += decoded * decoded;
    stats.error += (residual_[i] - decoded) * (residual_[i] - decoded);
  }
  return {scale, std::sqrt(stats.code_norm), std::sqrt(stats.error), stats.norm,
          stats.along_centre};
}

}  // namespace pgexact
