// The kernels for one vector or one pair, on every SIMD target.
#include <array>
#include <cmath>
#include <limits>
#include <set>

#include "simd/dense.h"
#include "simd/elements.h"
#include "simd/targets.h"
#include "support.h"

namespace pgexact::test {

TEST_CASE("distances are within tolerance at every length, on every target") {
  on_every_target([] {
    for (size_t dims = 1; dims <= 70; ++dims) {
      for (const Kind kind : {Kind::gaussian, Kind::far_from_origin, Kind::huge, Kind::tiny}) {
        const RowBuffer narrow = make_rows(kind, {Element::float32, dims}, 2, 1);
        const RowBuffer wide = make_rows(kind, {Element::float64, dims}, 2, 2);
        for (const Vector& a : {narrow.rows()[0], wide.rows()[0]}) {
          for (const Vector& b : {narrow.rows()[1], wide.rows()[1]}) {
            for (const Metric metric : all_metrics) {
              CAPTURE(dims, kind, metric);
              REQUIRE(std::abs(distance(metric, a, b) - reference_distance(metric, a, b)) <=
                      tolerance(metric, a, b));
            }
          }
        }
      }
    }
  });
}

TEST_CASE("a float32 dot product has the same bits on every target") {
  const RowBuffer rows = make_rows(Kind::gaussian, {Element::float32, 777}, 2, 1);
  std::set<double> results;
  on_every_target(
      [&] { results.insert(distance(Metric::inner_product, rows.rows()[0], rows.rows()[1])); });
  REQUIRE(results.size() == 1);
}

TEST_CASE("float64 vectors near the ends of the range give true values") {
  for (const double scale : {1e300, 1e160, 1e-160, 1e-310}) {
    const std::array a{3 * scale, 4 * scale};
    const std::array b{0.0, 8 * scale};
    const Vector x{a.data(), {Element::float64, 2}};
    const Vector y{b.data(), x.shape};
    CAPTURE(scale);
    REQUIRE(std::abs(distance(Metric::l2, x, y) / scale - 5) < 1e-12);
    REQUIRE(std::abs(norm(x) / scale - 5) < 1e-12);
    REQUIRE(std::abs(cosine_similarity(x, y) - 0.8) < 1e-12);
  }
}

TEST_CASE("the largest magnitude finds a bad element anywhere") {
  on_every_target([] {
    for (size_t place = 0; place < 67; ++place) {
      std::vector<float> narrow(67, 1);
      std::vector<double> wide(67, 1);
      for (const float value : {-7.0F, -INFINITY, NAN}) {
        wide[place] = narrow[place] = value;
        for (const double found :
             {simd::max_magnitude(narrow.data(), 67), simd::max_magnitude(wide.data(), 67)}) {
          REQUIRE((std::isnan(value) ? std::isnan(found) : found == -value));
        }
      }
    }
  });
}

TEST_CASE("a row of cosines has the bits of each one alone, on every target") {
  constexpr double own = 3;
  constexpr double tolerance = 0x1p-40;
  // A product, the other vector's squared norm, and their cosine.
  const std::vector<std::array<double, 3>> known{{0.7, 5, cosine_from({0.7, own, 5})},
                                                 {-0.1, 1e-90, -1},
                                                 {own + 1e-9, own, 1},
                                                 {own - 1e-13, own, 1},
                                                 {2.999, own, cosine_from({2.999, own, own})},
                                                 {-1e40, 1e90, cosine_from({-1e40, own, 1e90})},
                                                 {0, 0, NAN}};
  on_every_target([&] {
    for (size_t count = 1; count <= 24; ++count) {
      std::vector<double> values(count);
      std::vector<double> others(count);
      for (size_t i = 0; i < count; ++i) {
        values[i] = known[i % known.size()][0];
        others[i] = known[i % known.size()][1];
      }
      simd::take_cosines(values, own, others.data(), tolerance);
      for (size_t i = 0; i < count; ++i) {
        CAPTURE(count, i);
        const double expected = known[i % known.size()][2];
        REQUIRE((std::isnan(expected) ? std::isnan(values[i]) : values[i] == expected));
      }
    }
  });
}

TEST_CASE("every finite half widens exactly") {
  std::vector<uint16_t> halves;
  std::vector<float> expected;
  for (uint16_t bits = 1; bits < 0x7c00; ++bits) {
    const int exponent = bits >> 10;
    const int fraction = (bits & 0x3ff) + (exponent > 0 ? 0x400 : 0);
    const float value = std::ldexp(static_cast<float>(fraction), std::max(exponent, 1) - 25);
    halves.insert(halves.end(), {bits, static_cast<uint16_t>(bits | 0x8000)});
    expected.insert(expected.end(), {value, -value});
  }
  on_every_target([&] {
    std::vector<float> widened(halves.size());
    simd::widen_halves(halves.data(), halves.size(), widened.data());
    REQUIRE((widened == expected));
  });
}

}  // namespace pgexact::test
