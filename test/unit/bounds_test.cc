// The int8 bounds hold every distance, and are close enough to it.
#include "codec/int8/bounds.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "codec/int8/encode_rows.h"
#include "codec/int8/packing_kernel.h"
#include "codec/tokens/formulas.h"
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

// Each row's bound on its distance, by slot.
std::vector<double> bounds_of(const Centre& centre, const EncodedBuffer& rows, const Vector& query,
                              Precision precision) {
  const auto codec = int8_codec(centre.metric, query.shape.dims, precision);
  std::vector<std::byte> bytes;
  codec->append_query(centre, query, bytes);
  const Range slots{0, rows.rows().count};
  const std::array requests{ScanRequest{{&slots, 1}, bytes, 0, slots.count}};
  const std::unique_ptr<CpuPass> pass = codec->begin_pass(requests);
  pass->offer(0, 0, rows.rows(), rows.rows().codes);
  std::vector<double> bounds(slots.count, NAN);
  const Batch batch = pass->finish().at(0);
  for (const Candidate candidate : batch.candidates) {
    bounds[slot_of(candidate)] = codec->least_distance(bound_of(candidate));
  }
  return bounds;
}

EncodedBuffer coded_around(const Centre& centre, const Rows& rows) {
  return encoded(*int8_codec(centre.metric, rows.shape.dims), centre, rows);
}

// How many rows' distances are outside the enclosure of their codes.
size_t count_outside(const Centre& centre, const EncodedBuffer& coded, const Rows& rows,
                     const Vector& query, Precision precision) {
  const auto codec = int8_codec(centre.metric, query.shape.dims, precision);
  std::vector<std::byte> bytes;
  codec->append_query(centre, query, bytes);
  const std::unique_ptr<Enclosure> enclosure = codec->begin_enclosure(bytes);
  const std::span<const Interval> bounds = enclosure->distances(coded.rows(), coded.rows().codes);
  size_t outside = 0;
  for (size_t i = 0; i < rows.count; ++i) {
    const double value = precision == Precision::float32
                             ? float32_distance(centre.metric, rows[i], query)
                             : distance(centre.metric, rows[i], query);
    const bool is_coded = bounds[i].may_be_nan || value <= coded_distances(centre.metric).most;
    const bool is_inside = std::isnan(value) ? bounds[i].may_be_nan
                                             : bounds[i].least <= value && value <= bounds[i].most;
    outside += is_inside && is_coded ? 0 : 1;
  }
  return outside;
}

// How many rows a join would rule out if its cutoff were their own distance.
size_t count_screened_out(const Centre& centre, const Rows& rows, const Vector& query,
                          CodeLimits row_limits) {
  const size_t dims = query.shape.dims;
  Quantiser quantiser(centre, row_limits);
  std::vector<int16_t> query_codes(dims + simd::run_dims);
  std::vector<int16_t> row_codes(query_codes.size());
  const CodeStats stats = Quantiser(centre, int16_limits).encode(query, query_codes.data());
  const double allowance = rounding_allowance(centre.metric, Precision::float64, dims);
  size_t lost = 0;
  for (size_t i = 0; i < rows.count; ++i) {
    const RowCoefficients row =
        row_coefficients(centre.metric, quantiser.encode(rows[i], row_codes.data()));
    const int32_t dot =
        std::inner_product(row_codes.data(), &row_codes[dims], query_codes.data(), 0);
    const double cutoff = distance(centre.metric, rows[i], query);
    lost +=
        may_match(cutoff_coefficients(centre.metric, stats, cutoff, allowance), row, dot) ? 0 : 1;
  }
  return lost;
}

void check_bounds(const Centre& centre, const Rows& rows, const Rows& queries) {
  const EncodedBuffer coded = coded_around(centre, rows);
  size_t too_high = 0;
  size_t outside = 0;
  for (size_t q = 0; q < queries.count; ++q) {
    outside += count_outside(centre, coded, rows, queries[q], Precision::float64);
    if (rows.shape.element == Element::float32)
      outside += count_outside(centre, coded, rows, queries[q], Precision::float32);
    for (const CodeLimits limits : {int8_limits, int16_limits})
      too_high += count_screened_out(centre, rows, queries[q], limits);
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
  REQUIRE(outside == 0);
}

size_t rows_to_verify(const Centre& centre, const Rows& rows, const Vector& query) {
  std::vector<double> distances(rows.count);
  for (size_t i = 0; i < rows.count; ++i) distances[i] = distance(centre.metric, rows[i], query);
  std::ranges::sort(distances);
  const std::vector<double> bounds =
      bounds_of(centre, coded_around(centre, rows), query, Precision::float64);
  return static_cast<size_t>(
      std::ranges::count_if(bounds, [&](double b) { return b <= distances[9]; }));
}

}  // namespace

TEST_CASE("the operator's value is within its bounds") {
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

// The codes of such rows lose nothing, and every addition of a long sum rounds the same way. So
// only the allowances for rounding keep a distance within its bounds.
TEST_CASE("bounds hold for rows whose elements are all equal") {
  std::minstd_rand random(1);
  for (const size_t dims : {size_t{1}, size_t{3000}, max_dims}) {
    for (const float magnitude : {1.F, 1e-20F, 1e-23F}) {
      RowBuffer rows({Element::float32, dims}, 8);
      for (int i = 0; i < 8; ++i) {
        const float value = magnitude * std::uniform_real_distribution<float>(-2, 2)(random);
        std::fill_n(reinterpret_cast<float*>(rows.extend(1)), dims, value);
      }
      for (const Metric metric : coded_metrics) {
        CAPTURE(metric, dims, magnitude);
        check_bounds({metric, std::vector<double>(dims)}, rows.rows(), rows.rows());
      }
    }
  }
}

TEST_CASE("projected codes keep each row's length, and move no two rows apart") {
  constexpr size_t dims = 256;
  constexpr size_t kept = 64;
  FloatMatrix axes = padded_rows(kept - tail_dims, dims);
  for (size_t i = 0; i < axes.rows; ++i) axes[i][i] = 1;
  const Coding coding{
      {Metric::l2, std::vector<double>(dims)},
      Projection{rotation_onto(axes, dims, axes.rows), rotation_rounding(dims, axes.rows)}};
  // The first two rows have long tails. The others are nearly equal and have none, so that rounding
  // alone decides the length of theirs.
  const RowBuffer buffer = make_rows(Kind::gaussian, {Element::float32, dims}, 40, 1);
  const Rows rows = buffer.rows();
  const auto values = [&](size_t i) {
    return static_cast<float*>(const_cast<void*>(rows[i].data));
  };
  for (size_t i = 3; i < rows.count; ++i) {
    for (size_t dim = 0; dim < dims; ++dim)
      values(i)[dim] = dim < axes.rows ? values(2)[dim] + 1e-5F * values(i)[dim] : 0;
  }
  std::vector<CodeStats> stats(rows.count);
  std::vector<std::vector<double>> decoded(rows.count);
  ThreadPool pool(1);
  encode_rows(pool, coding, int16_limits, rows, stats, [&](size_t i, const int16_t* codes) {
    for (size_t dim = 0; dim < kept; ++dim) decoded[i].push_back(stats[i].scale * codes[dim]);
  });
  const auto projected = [&](size_t i) {
    return Vector{decoded[i].data(), {Element::float64, kept}};
  };
  for (size_t i = 0; i < rows.count; ++i) {
    REQUIRE(std::abs(norm(projected(i)) - norm(rows[i])) <= stats[i].error);
    for (size_t j = 0; j < i; ++j) {
      REQUIRE(distance(Metric::l2, projected(i), projected(j)) - stats[i].error - stats[j].error <=
              distance(Metric::l2, rows[i], rows[j]));
    }
  }
}

TEST_CASE("a row that has no bound may match any query of a join") {
  for (const Metric metric : coded_metrics) {
    CodeStats unbounded{};
    unbounded.error = INFINITY;
    for (const CodeStats& query : {CodeStats{}, unbounded}) {
      REQUIRE(may_match(cutoff_coefficients(metric, query, 1, 0),
                        row_coefficients(metric, unbounded), 0));
    }
  }
}

TEST_CASE("the sum of many tokens' bounds is under their exact sum") {
  for (const uint32_t tokens : {3U, 4000U, 65'535U}) {
    for (const float least : {0.1F, 0.7F, -0.1F, -0.7F}) {
      float sum = 0;
      for (uint32_t i = 0; i < tokens; ++i) sum = add_token_bound(sum, least, tokens);
      REQUIRE(sum <= double{least} * tokens);
    }
  }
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
    const std::optional<Centre> better =
        int8_codec(Metric::l2, 32)
            ->better_centre(centre, coded_around(centre, rows.rows()).rows().slice({1, 63}),
                            rows.rows()[0]);
    moved.push_back(better.has_value());
    if (better) centre = *better;
  }
  REQUIRE(moved == std::vector{true, true, false});
  for (const double value : centre.point) REQUIRE(std::abs(value - 1e5) < 1);
}

}  // namespace pgexact::test
