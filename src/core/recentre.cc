#include "core/recentre.h"

#include <algorithm>

#include "simd/elements.h"

namespace pgexact {
namespace {

// A new centre costs every query another encoding, so it must shrink residuals by this factor.
constexpr double worthwhile = 0.9;

double median(const std::vector<double>& values) { return median_point(values, 1)[0]; }

}  // namespace

Frame frame_at(Metric metric, const Vector& vector) {
  return frame_for(metric, {static_cast<const std::byte*>(vector.data), 1, vector.shape});
}

void Recentring::add_sample(const RowTerms& terms, const int8_t* codes) {
  if (!(terms.scale > 0) || !std::isfinite(terms.scale + terms.error + terms.offset)) return;
  const double along = current_.metric == Metric::inner_product ? terms.offset : 1;
  for (size_t i = 0; i < current_.centre.size(); ++i) {
    points_.push_back(along * current_.centre[i] + double{terms.scale} * codes[i]);
  }
  errors_.push_back(terms.error);
}

double Recentring::typical_residual(const Frame& frame) const {
  const size_t dims = frame.centre.size();
  std::vector<double> lengths;
  for (size_t i = 0; i < errors_.size(); ++i) {
    std::vector<double> residual(&points_[i * dims], &points_[i * dims] + dims);
    const double along =
        frame.metric == Metric::inner_product
            ? simd::sums(Sum::product, residual.data(), frame.centre.data(), dims).main
            : 1;
    simd::shift(residual.data(), 1, frame.centre, along, residual.data());
    lengths.push_back(norm({residual.data(), {Element::float64, dims}}));
  }
  return median(lengths);
}

std::optional<Frame> Recentring::better_frame(const Vector& next) const {
  if (errors_.size() < 8) return {};
  Frame frame = frame_around(current_.metric, median_point(points_, current_.centre.size()));
  const double residual = typical_residual(frame);
  if (!(residual < worthwhile * typical_residual(current_))) return {};
  // Around a centre that was far off, the codes are too coarse to say where the rows are. A real
  // row is nearer than their median, and the next review starts from there.
  if (residual < 2 * median(errors_)) return frame_at(current_.metric, next);
  return frame;
}

}  // namespace pgexact
