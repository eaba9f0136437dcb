#include "codec/int8/int8_codec.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "codec/int8/recentre.h"
#include "support.h"

namespace pgexact::test {
namespace {

// What pgvector computes, with the least favourable order of summation: one sum, in float32.
double float32_distance(Metric metric, const Vector& a, const Vector& b) {
  const auto* xs = static_cast<const float*>(a.data);
  const auto* ys = static_cast<const float*>(b.data);
  float total = 0;
  float xx = 0;
  float yy = 0;
  for (size_t i = 0; i < a.shape.dims; ++i) {
    total += metric == Metric::l2 ? (xs[i] - ys[i]) * (xs[i] - ys[i]) : xs[i] * ys[i];
    xx += xs[i] * xs[i];
    yy += ys[i] * ys[i];
  }
  return distance_from(metric, {total, xx, yy});
}

struct Coded {
  Coded(const Centre& centre, const Rows& rows)
      : dims(rows.shape.dims), coefficients(rows.count), codes(rows.count * dims) {
    for (size_t i = 0; i < rows.count; ++i)
      coefficients[i] = encode_row(centre, rows[i], &codes[i * dims]);
  }

  size_t dims;
  std::vector<RowCoefficients> coefficients;
  std::vector<int8_t> codes;
};

// Each row's bound, by slot.
std::vector<double> bounds_of(const Centre& centre, const Coded& rows, const Vector& query,
                              Precision precision) {
  std::vector<int16_t> codes(rows.dims);
  const BoundCoefficients coefficients = encode_query(centre, query, precision, codes.data());
  Selector selector(0, rows.coefficients.size());
  selector.offer_rows(coefficients, simd::SplitQuery(codes), rows.coefficients.data(),
                      rows.codes.data(), 0, rows.coefficients.size(), rows.codes.data());
  std::vector<double> bounds(rows.coefficients.size(), NAN);
  for (const Candidate candidate : selector.take().candidates) {
    bounds[slot_of(candidate)] =
        distance_bound(centre.metric, bound_of(candidate),
                       rounding_allowance(centre.metric, precision, rows.dims));
  }
  return bounds;
}

void check_bounds(const Centre& centre, const Rows& rows, const Rows& queries) {
  const Coded coded(centre, rows);
  size_t too_high = 0;
  for (size_t q = 0; q < queries.count; ++q) {
    const std::vector<double> ours = bounds_of(centre, coded, queries[q], Precision::float64);
    const std::vector<double> theirs = bounds_of(centre, coded, queries[q], Precision::float32);
    for (size_t i = 0; i < rows.count; ++i) {
      if (!(ours[i] <= distance(centre.metric, rows[i], queries[q]))) ++too_high;
      if (rows.shape.element == Element::float64) continue;
      // NaN sorts last, so any bound is below it.
      if (theirs[i] > float32_distance(centre.metric, rows[i], queries[q])) ++too_high;
    }
  }
  REQUIRE(too_high == 0);
}

size_t rows_to_verify(const Centre& centre, const Rows& rows, const Vector& query) {
  std::vector<double> distances(rows.count);
  for (size_t i = 0; i < rows.count; ++i) distances[i] = distance(centre.metric, rows[i], query);
  std::ranges::sort(distances);
  const std::vector<double> bounds =
      bounds_of(centre, Coded(centre, rows), query, Precision::float64);
  return static_cast<size_t>(
      std::ranges::count_if(bounds, [&](double b) { return b <= distances[9]; }));
}

}  // namespace

TEST_CASE("no bound exceeds the operator's value") {
  unsigned seed = 0;
  for (const Metric metric : coded_metrics) {
    for (const Kind kind : all_kinds) {
      // The centre and the queries come from each kind too, as they may after drift.
      for (const Kind other : all_kinds) {
        for (const size_t dims : {1, 2, 3, 19, 200}) {
          const Shape shape{++seed % 3 == 0 ? Element::float64 : Element::float32, dims};
          CAPTURE(metric, kind, other, dims, seed);
          const RowBuffer rows = make_rows(kind, shape, 70, seed);
          const RowBuffer others = make_rows(other, shape, 9, seed + 1);
          for (const Rows& centre : {rows.rows(), others.rows()}) {
            check_bounds(centre_for(metric, centre), rows.rows(), others.rows());
            check_bounds(centre_for(metric, centre), rows.rows(), rows.rows().slice({0, 5}));
          }
        }
      }
    }
  }
}

TEST_CASE("a rough bound is just below the distance, on every target") {
  on_every_target([] {
    unsigned seed = 0;
    for (const Metric metric : coded_metrics) {
      for (const Kind kind : all_kinds) {
        for (const size_t dims : {128, 135, 16000}) {
          const RowBuffer buffer = make_rows(kind, {Element::float32, dims}, 4, ++seed);
          const Rows rows = buffer.rows();
          for (size_t pair = 0; pair < 16; ++pair) {
            const Vector a = rows[pair / 4];
            const Vector b = rows[pair % 4];
            const double exact = distance(metric, a, b);
            const double bound = rough_bound(metric, static_cast<const float*>(a.data),
                                             static_cast<const float*>(b.data), dims);
            REQUIRE(bound <= exact);
            if (kind == Kind::gaussian && dims < 200 && exact != 0) REQUIRE(bound > exact - 0.01);
          }
        }
      }
    }
  });
}

TEST_CASE("bounds hold on every target, up to the widest rows") {
  on_every_target([] {
    for (const size_t dims : {size_t{47}, size_t{130}, max_dims}) {
      for (const Kind kind : {Kind::gaussian, Kind::duplicates}) {
        const RowBuffer rows = make_rows(kind, {Element::float32, dims}, 6, 1);
        for (const Metric metric : coded_metrics) {
          check_bounds({metric, std::vector<double>(dims)}, rows.rows(), rows.rows());
        }
      }
    }
  });
}

TEST_CASE("bounds are tight enough to be of use") {
  for (const Metric metric : coded_metrics) {
    for (const Kind kind : {Kind::gaussian, Kind::dominant_dimension}) {
      const RowBuffer rows = make_rows(kind, {Element::float32, 128}, 3001, 1);
      const Rows indexed = rows.rows().slice({1, 3000});
      CAPTURE(metric, kind);
      REQUIRE(rows_to_verify(centre_for(metric, indexed), indexed, rows.rows()[0]) <= 25);
    }
  }
}

TEST_CASE("a centre that starts at an outlier finds the rows in two reviews") {
  const RowBuffer rows = make_rows(Kind::far_from_origin, {Element::float32, 32}, 64, 1);
  Centre centre{Metric::l2, std::vector<double>(32, 1e12)};
  std::vector<bool> moved;
  for (int review = 0; review < 3; ++review) {
    const Coded coded(centre, rows.rows());
    Recentring recentring(centre);
    for (size_t i = 1; i < 64; ++i)
      recentring.add_sample(coded.coefficients[i], &coded.codes[i * 32]);
    const std::optional<Centre> better = recentring.better_centre(rows.rows()[0]);
    moved.push_back(better.has_value());
    if (better) centre = *better;
  }
  REQUIRE(moved == std::vector{true, true, false});
  for (const double value : centre.point) REQUIRE(std::abs(value - 1e5) < 1);
}

}  // namespace pgexact::test
