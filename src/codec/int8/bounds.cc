#include "codec/int8/bounds.h"

#include <cmath>

#include "simd/rough_sums.h"

namespace pgexact {
namespace {

// Covers the float32 rounding of the coefficients and of closeness(): 32 units in the last place.
constexpr double slack = 0x1p-19;
// Covers their underflow.
constexpr double tiny = 1e-36;
constexpr double smallest_error = 1e-30;

// An error norm, widened for the float64 rounding in the residual and in the norm itself.
double safe_error(const CodeStats& stats) {
  return stats.error * (1 + slack) + stats.code_norm * 0x1p-40 + smallest_error;
}

QueryCoefficients make_coefficients(double scale, double error_weight, double offset_weight,
                                    double extent_weight, double floor) {
  return {static_cast<float>(scale), static_cast<float>(error_weight),
          static_cast<float>(offset_weight), static_cast<float>(extent_weight),
          static_cast<float>(floor)};
}

// Makes closeness() an upper bound on the dot product, as the verifying function computes it.
QueryCoefficients product_coefficients(const CodeStats& query, double allowance, double floor) {
  const double extent_weight = safe_error(query) + (allowance + 2 * slack) * query.norm;
  return make_coefficients(query.scale, query.code_norm * (1 + slack), query.along_centre,
                           extent_weight, floor - slack * std::abs(floor) - tiny);
}

}  // namespace

double rounding_allowance(Metric metric, Precision precision, size_t dims) {
  // The float64 figure also covers the rounding in normalising and projecting a vector.
  const double unit = precision == Precision::float32 ? 0x1p-24 : 0x1p-50;
  const double one_sum = 1.01 * static_cast<double>(dims + 8) * unit;
  return metric == Metric::cosine ? 2 * one_sum : one_sum;
}

RowCoefficients row_coefficients(Metric metric, const CodeStats& row) {
  if (std::isinf(row.error)) return {0, INFINITY, 0, 0};
  const double error = safe_error(row);
  const bool product = metric == Metric::inner_product;
  return {static_cast<float>(row.scale), static_cast<float>(error),
          static_cast<float>(product ? row.along_centre : row.code_norm * row.code_norm),
          static_cast<float>(product ? row.norm + smallest_error : error * error)};
}

QueryCoefficients cutoff_coefficients(Metric metric, const CodeStats& query, double cutoff,
                                      double allowance) {
  constexpr QueryCoefficients everything{0, 0, 0, 0, -INFINITY};
  if (std::isinf(query.error)) return everything;
  if (metric == Metric::inner_product) {
    return cutoff > 1e37 ? everything
                         : product_coefficients(query, allowance, -std::fmax(cutoff, -1e37));
  }
  cutoff = std::fmax(cutoff, 0);
  const double radius =
      metric == Metric::cosine ? std::sqrt(2 * (cutoff + allowance)) : cutoff * (1 + allowance);
  const double reach = (radius + safe_error(query)) * (1 + slack);
  if (reach > 1e18) return everything;
  const double floor = (query.code_norm * query.code_norm * (1 - slack) - reach * reach) / 2;
  return make_coefficients(query.scale, reach, -(1 - slack) / 2, (1 + slack) / 2, floor - tiny);
}

BoundCoefficients bound_coefficients(Metric metric, const CodeStats& query, double allowance) {
  if (std::isinf(query.error)) return {{0, 0, 0, 0, -INFINITY}, 0, 1};
  if (metric == Metric::inner_product) return {product_coefficients(query, allowance, 0), 0, 1};
  const double floor = query.code_norm * query.code_norm * (1 - slack) - tiny;
  return {make_coefficients(2 * query.scale, 0, -(1 - slack), 0, floor),
          static_cast<float>(safe_error(query)), 0};
}

double distance_bound(Metric metric, float bound, double allowance) {
  if (metric == Metric::inner_product) return bound;
  const double apart = std::fmax(bound, 0);
  if (metric == Metric::l2) return apart * (1 - allowance);
  return std::fmax(apart * apart / 2 - allowance, 0);
}

double greatest_distance(Metric metric, const BoundCoefficients& query, const RowCoefficients& row,
                         int32_t dot, double allowance) {
  const QueryCoefficients& own = query.coefficients;
  const double product = double{own.scale} * row.scale * dot;
  if (metric == Metric::inner_product) {
    return double{own.error_weight} * row.error + double{own.extent_weight} * row.extent - product -
           double{own.offset_weight} * row.offset + tiny;
  }
  const double squares = (std::abs(own.floor) + double{row.offset}) * (1 + 4 * slack);
  const double apart =
      std::sqrt(std::fmax(squares - product, 0) + 4 * tiny) + query.error + row.error;
  if (metric == Metric::l2) return apart * (1 + allowance + slack);
  return std::fmin(apart * apart / 2 * (1 + slack) + allowance, 2);
}

double rough_bound(Metric metric, const float* a, const float* b, size_t dims) {
  const auto in_range = [](double squares) { return squares > 1e-30 && squares < 1e37; };
  // Once for these sums, and far more than once for the float64 ones.
  const double allowance = 2 * rounding_allowance(metric, Precision::float32, dims);
  if (metric == Metric::l2) {
    const double squares = simd::rough_sums(Sum::squared_difference, a, b, dims).main;
    return in_range(squares) ? std::sqrt(squares) * (1 - allowance) : -HUGE_VAL;
  }
  const Sums sums = simd::rough_sums(Sum::product_and_norms, a, b, dims);
  if (!in_range(sums.aa) || !in_range(sums.bb)) return -HUGE_VAL;
  const double norms = std::sqrt(sums.aa * sums.bb);
  return metric == Metric::cosine ? 1 - sums.main / norms - allowance
                                  : -sums.main - allowance * norms;
}

}  // namespace pgexact
