#include "codec/int8/recentre.h"

#include "codec/int8/int8_codec.h"
#include "codec/int8/quantiser.h"
#include "simd/elements.h"

namespace pgexact {
namespace {

// A new centre costs every query another encoding, so it must shrink residuals by this factor.
constexpr double worthwhile = 0.9;

double median(const std::vector<double>& values) { return median_point(values, 1)[0]; }

// `points` is row-major.
double typical_residual(const Centre& centre, std::span<const double> points) {
  const size_t dims = centre.point.size();
  std::vector<double> lengths;
  for (size_t at = 0; at < points.size(); at += dims) {
    std::vector<double> residual(&points[at], &points[at] + dims);
    const double along =
        centre.metric == Metric::inner_product
            ? simd::sums(Sum::product, residual.data(), centre.point.data(), dims).main
            : 1;
    simd::shift(residual.data(), 1, centre.point, along, residual.data());
    lengths.push_back(norm({residual.data(), {Element::float64, dims}}));
  }
  return median(lengths);
}

}  // namespace

Centre centre_at(Metric metric, const Vector& vector) {
  return centre_for(metric, Rows::of(vector));
}

std::optional<Centre> recentre(const Centre& current, const EncodedRows& sample,
                               const Vector& next) {
  const size_t dims = current.point.size();
  std::vector<double> points;
  std::vector<double> errors;
  for (size_t row = 0; row < sample.count; ++row) {
    const RowCoefficients& own = coefficients_of(sample)[row];
    if (!(own.scale > 0) || !std::isfinite(own.scale + own.error + own.offset)) continue;
    const double along = current.metric == Metric::inner_product ? own.offset : 1;
    for (size_t i = 0; i < dims; ++i) {
      points.push_back(along * current.point[i] +
                       double{own.scale} * codes_of(sample)[row * dims + i]);
    }
    errors.push_back(own.error);
  }
  if (errors.size() < 8) return {};
  Centre centre = centre_around(current.metric, median_point(points, dims));
  const double residual = typical_residual(centre, points);
  if (!(residual < worthwhile * typical_residual(current, points))) return {};
  // Around a centre that was far off, the codes are too coarse to say where the rows are. A real
  // row is nearer than their median, and the next review starts from there.
  if (residual < 2 * median(errors)) return centre_at(current.metric, next);
  return centre;
}

// At this cosine, rows are 2.6 times as far from their centre as from their own mean.
bool codes_lean_together(std::span<const int8_t> one, std::span<const int8_t> other) {
  constexpr double least_cosine = 0.85;
  int32_t product = 0;
  int32_t one_squared = 0;
  int32_t other_squared = 0;
  for (size_t i = 0; i < one.size(); ++i) {
    product += one[i] * other[i];
    one_squared += one[i] * one[i];
    other_squared += other[i] * other[i];
  }
  return product > least_cosine * std::sqrt(static_cast<double>(one_squared) * other_squared);
}

}  // namespace pgexact
