#include "vector/metric.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <type_traits>

#include "simd/elements.h"
#include "vector/rows.h"

namespace pgexact {
namespace {

// Float32 input cannot leave the range of float64. Float64 input can, and is then summed again in
// long double, whose exponent has room for the product of any four doubles.
static_assert(std::numeric_limits<long double>::max_exponent >=
              4 * std::numeric_limits<double>::max_exponent);

struct LongSums {
  long double product = 0, squared_difference = 0, aa = 0, bb = 0;
};

[[gnu::cold, gnu::noinline]] LongSums long_sums(const Vector& a, const Vector& b) {
  LongSums sums;
  with_elements(a.shape.element, a.data, [&](const auto* xs) {
    with_elements(b.shape.element, b.data, [&](const auto* ys) {
      for (size_t i = 0; i < a.shape.dims; ++i) {
        const long double x = xs[i];
        const long double y = ys[i];
        sums.product += x * y;
        sums.squared_difference += (x - y) * (x - y);
        sums.aa += x * x;
        sums.bb += y * y;
      }
    });
  });
  return sums;
}

bool narrow(const Vector& a, const Vector& b) {
  return a.shape.element == Element::float32 && b.shape.element == Element::float32;
}

bool in_range(double sum_of_squares) { return sum_of_squares > 1e-300 && sum_of_squares < 1e306; }

}  // namespace

Sums raw_sums(Sum sum, const Vector& a, const Vector& b) {
  const size_t dims = a.shape.dims;
  if (a.shape.element == Element::float32) {
    return with_elements(b.shape.element, b.data, [&](const auto* ys) {
      return simd::sums(sum, static_cast<const float*>(a.data), ys, dims);
    });
  }
  const auto* xs = static_cast<const double*>(a.data);
  if (b.shape.element == Element::float64) {
    return simd::sums(sum, xs, static_cast<const double*>(b.data), dims);
  }
  const Sums swapped = simd::sums(sum, static_cast<const float*>(b.data), xs, dims);
  return {swapped.main, swapped.bb, swapped.aa};
}

[[gnu::flatten]] double cosine_similarity(const Vector& a, const Vector& b) {
  const Sums sums = raw_sums(Sum::product_and_norms, a, b);
  if (narrow(a, b) || (in_range(sums.aa) && in_range(sums.bb) && in_range(sums.aa * sums.bb))) {
    return cosine_from(sums);
  }
  const LongSums again = long_sums(a, b);
  return cosine_from({static_cast<double>(again.product / std::sqrt(again.aa * again.bb)), 1, 1});
}

[[gnu::flatten]] double distance(Metric metric, const Vector& a, const Vector& b) {
  if (metric == Metric::cosine) return 1 - cosine_similarity(a, b);
  const Sums sums = raw_sums(sum_for(metric), a, b);
  if (metric == Metric::l2 && !narrow(a, b) && !in_range(sums.main)) {
    return static_cast<double>(std::sqrt(long_sums(a, b).squared_difference));
  }
  if (metric == Metric::inner_product && !std::isfinite(sums.main)) {
    return static_cast<double>(0 - long_sums(a, b).product);
  }
  return distance_from(metric, sums);
}

double job_distance(Metric metric, const Vector& a, const Vector& b) {
  if (is_dense(a.shape.element)) return distance_from(metric, raw_sums(sum_for(metric), a, b));
  if (a.shape.element == Element::sparse)
    return distance_from(metric,
                         sparse_sums(sum_for(metric), sparse_at(a.data), sparse_at(b.data)));
  uint32_t differing = 0;
  uint32_t common = 0;
  for (size_t i = 0; i < a.shape.row_bytes(); ++i) {
    differing += std::popcount(static_cast<uint8_t>(a.bytes()[i] ^ b.bytes()[i]));
    common += std::popcount(static_cast<uint8_t>(a.bytes()[i] & b.bytes()[i]));
  }
  return bit_distance(metric, differing, common);
}

double norm(const Vector& a) {
  const double squares = raw_sums(Sum::product, a, a).main;
  if (narrow(a, a) || in_range(squares)) return std::sqrt(squares);
  return static_cast<double>(std::sqrt(long_sums(a, a).aa));
}

void normalize(const Vector& a, double* out) {
  const double squares = raw_sums(Sum::product, a, a).main;
  a.copy_to(out);
  const auto divide = [&](auto length) {
    if (length == 0) return;
    for (size_t i = 0; i < a.shape.dims; ++i) out[i] = static_cast<double>(out[i] / length);
  };
  if (in_range(squares)) {
    divide(std::sqrt(squares));
  } else {
    divide(std::sqrt(long_sums(a, a).aa));
  }
}

double max_magnitude(const Vector& a) {
  if (a.shape.element == Element::sparse)
    return simd::max_magnitude(sparse_at(a.data).values, sparse_at(a.data).count);
  return with_elements(a.shape.element, a.data, [&](const auto* values) {
    return simd::max_magnitude(values, a.shape.dims);
  });
}

}  // namespace pgexact
