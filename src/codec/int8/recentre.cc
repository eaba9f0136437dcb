#include "codec/int8/recentre.h"

#include <algorithm>

#include "simd/elements.h"

namespace pgexact {
namespace {

// A new centre costs every query another encoding, so it must shrink residuals by this factor.
constexpr double worthwhile = 0.9;

double median(const std::vector<double>& values) { return median_point(values, 1)[0]; }

}  // namespace

Centre centre_at(Metric metric, const Vector& vector) {
  return centre_for(metric, {static_cast<const std::byte*>(vector.data), 1, vector.shape});
}

void Recentring::add_sample(const RowCoefficients& coefficients, const int8_t* codes) {
  if (!(coefficients.scale > 0) ||
      !std::isfinite(coefficients.scale + coefficients.error + coefficients.offset))
    return;
  const double along = current_.metric == Metric::inner_product ? coefficients.offset : 1;
  for (size_t i = 0; i < current_.point.size(); ++i) {
    points_.push_back(along * current_.point[i] + double{coefficients.scale} * codes[i]);
  }
  errors_.push_back(coefficients.error);
}

double Recentring::typical_residual(const Centre& centre) const {
  const size_t dims = centre.point.size();
  std::vector<double> lengths;
  for (size_t i = 0; i < errors_.size(); ++i) {
    std::vector<double> residual(&points_[i * dims], &points_[i * dims] + dims);
    const double along =
        centre.metric == Metric::inner_product
            ? simd::sums(Sum::product, residual.data(), centre.point.data(), dims).main
            : 1;
    simd::shift(residual.data(), 1, centre.point, along, residual.data());
    lengths.push_back(norm({residual.data(), {Element::float64, dims}}));
  }
  return median(lengths);
}

std::optional<Centre> Recentring::better_centre(const Vector& next) const {
  if (errors_.size() < 8) return {};
  Centre centre = centre_around(current_.metric, median_point(points_, current_.point.size()));
  const double residual = typical_residual(centre);
  if (!(residual < worthwhile * typical_residual(current_))) return {};
  // Around a centre that was far off, the codes are too coarse to say where the rows are. A real
  // row is nearer than their median, and the next review starts from there.
  if (residual < 2 * median(errors_)) return centre_at(current_.metric, next);
  return centre;
}

}  // namespace pgexact
