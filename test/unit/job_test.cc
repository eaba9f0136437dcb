// Jobs on every device and SIMD target.
#include "jobs/job.h"

#include <cmath>
#include <numeric>

#include "device/cpu/cpu_device.h"
#include "jobs/maxsim.h"
#include "jobs/top_k.h"
#include "support.h"

namespace pgexact::test {
namespace {

using Ranking = std::vector<std::pair<double, uint64_t>>;

std::vector<Ranking> join(Job& job, const TaggedRows& queries, const TaggedRows& rows, size_t k) {
  const size_t count = queries.rows.count;
  const size_t tile_rows = job.spec().rows;
  job.fill({Side::queries, 0, queries});
  TopK best(count, k);
  for (size_t first = 0; first < rows.rows.count; first += tile_rows) {
    TaggedRows tile{rows.rows.slice({first, std::min(tile_rows, rows.rows.count - first)})};
    if (!rows.tags.empty()) tile.tags = rows.tags.subspan(first, tile.rows.count);
    job.fill({Side::candidates, 0, tile});
    const Step step{{0, count}, {0, tile.rows.count}, k, best.cutoffs(), first};
    for (const Match& match : job.run(step).matches) {
      best.offer(match.query, {match.distance, first + match.row});
    }
  }
  std::vector<Ranking> rankings(count);
  for (size_t query = 0; query < count; ++query) {
    for (const Neighbour& found : best.heap(query)) {
      rankings[query].emplace_back(found.distance, found.row);
    }
    std::sort(rankings[query].begin(), rankings[query].end());
  }
  return rankings;
}

std::vector<Ranking> join(Device& device, Metric metric, const TaggedRows& queries,
                          const TaggedRows& rows, size_t k, size_t tile_rows) {
  Job job(device.joins(),
          {Output::neighbours, metric, rows.rows.shape, queries.rows.count, tile_rows}, [] {});
  return join(job, queries, rows, k);
}

// Ranks by distance(), which a job must match to the last bit. simd_test.cc checks distance().
std::vector<Ranking> every_pair(Metric metric, const Rows& queries, const Rows& rows, size_t k) {
  std::vector<Ranking> rankings(queries.count);
  for (size_t query = 0; query < queries.count; ++query) {
    Ranking& ranking = rankings[query];
    for (size_t row = 0; row < rows.count; ++row) {
      ranking.emplace_back(distance(metric, queries[query], rows[row]), row);
    }
    std::sort(ranking.begin(), ranking.end());
    ranking.resize(std::min(k, rows.count));
  }
  return rankings;
}

void check_join(Device& device, Kind kind, Metric metric, Shape shape, size_t queries, size_t rows,
                size_t k, size_t tile_rows) {
  CAPTURE(kind, metric, shape.dims, shape.element, queries, rows, k);
  const RowBuffer a = make_rows(kind, shape, queries, 1);
  const RowBuffer b = make_rows(kind, shape, rows, 2);
  const std::vector<Ranking> found = join(device, metric, {a.rows()}, {b.rows()}, k, tile_rows);
  REQUIRE((found == every_pair(metric, a.rows(), b.rows(), k)));
  for (const auto& [value, row] : found.back()) {
    const Vector query = a.rows()[queries - 1];
    REQUIRE(std::abs(value - reference_distance(metric, query, b.rows()[row])) <=
            tolerance(metric, query, b.rows()[row]));
  }
}

void check_values(Device& device, Metric metric, Shape shape, size_t queries, size_t rows) {
  CAPTURE(metric, shape.dims, queries, rows);
  const RowBuffer a = make_rows(Kind::gaussian, shape, queries, 1);
  const RowBuffer b = make_rows(Kind::gaussian, shape, rows, 1);
  Job job(device.joins(), {Output::distances, metric, shape, queries, rows}, [] {});
  job.fill({Side::queries, 0, {a.rows()}});
  job.fill({Side::candidates, 0, {b.rows()}});
  const StepResult result = job.run({{0, queries}, {0, rows}});
  REQUIRE(result.values.size() == queries * rows);
  size_t wrong = 0;
  for (size_t i = 0; i < result.values.size(); ++i) {
    const double expected = reference_distance(metric, a.rows()[i / rows], b.rows()[i % rows]);
    if (!(std::abs(result.values[i] - expected) <= 0x1p-23 * std::abs(expected) + 1e-12)) ++wrong;
  }
  REQUIRE(wrong == 0);
  if (metric != Metric::inner_product) REQUIRE(result.values[0] == 0);  // a row and itself
}

// Returns how many dimensions the job ended up screening on.
size_t check_projected_join(Device& device, Metric metric, const Rows& queries, const Rows& rows,
                            size_t tile_rows, double verify_cost) {
  Job job(device.joins(), {Output::neighbours, metric, rows.shape, queries.count, tile_rows}, [] {},
          {0, 0, verify_cost});
  REQUIRE((join(job, {queries}, {rows}, 3) == every_pair(metric, queries, rows, 3)));
  return job.screened_dims();
}

}  // namespace

TEST_CASE("a join is exact on hostile data, on every device", "[device]") {
  on_every_device([](Device& device) {
    for (const Kind kind : all_kinds) {
      for (const Metric metric : all_metrics) {
        check_join(device, kind, metric, {Element::float32, 3}, 20, 900, 7, 400);
        check_join(device, kind, metric, {Element::float32, 131}, 135, 500, 10, 300);
        check_join(device, kind, metric, {Element::float64, 40}, 17, 300, 1, 77);
      }
    }
  });
}

TEST_CASE("a join is exact in long ranges of wide rows", "[device]") {
  on_every_device([](Device& device) {
    for (const size_t dims : {130U, 1200U}) {
      check_join(device, Kind::gaussian, Metric::l2, {Element::float32, dims}, 203,
                 dims < 200 ? 9000 : 1100, 2, 9000);
    }
  });
}

TEST_CASE("a projected join is exact on hostile data, on every device", "[device]") {
  unsigned seed = 0;
  for (const Kind kind : all_kinds) {
    for (const Metric metric : coded_metrics) {
      const Shape shape{++seed % 4 == 0 ? Element::float64 : Element::float32, 259};
      CAPTURE(kind, metric);
      const RowBuffer queries = make_rows(kind, shape, 20, 1);
      const RowBuffer rows = make_rows(kind, shape, 150, 2);
      on_every_device([&](Device& device) {
        REQUIRE(check_projected_join(device, metric, queries.rows(), rows.rows(), 100, 0) == 128);
      });
    }
  }
}

TEST_CASE("a join of structured rows screens on few dimensions", "[device]") {
  const RowBuffer queries = structured_rows(200, 400, 0, 1);
  const RowBuffer rows = structured_rows(3000, 400, 0, 2);
  on_every_device([&](Device& device) {
    for (const Metric metric : coded_metrics) {
      REQUIRE(check_projected_join(device, metric, queries.rows(), rows.rows(), 1500, 20) == 128);
    }
  });
}

TEST_CASE("a join of rows with no structure screens on every dimension") {
  CpuDevice device(1);
  const RowBuffer rows = make_rows(Kind::gaussian, {Element::float32, 300}, 1100, 1);
  REQUIRE(check_projected_join(device, Metric::l2, rows.rows().slice({0, 100}),
                               rows.rows().slice({100, 1000}), 1000, 20) == 300);
}

TEST_CASE("a job drops its projection when other vectors come", "[device]") {
  const Shape shape{Element::float32, 300};
  const RowBuffer usual = structured_rows(600, shape.dims, 0, 1);
  const RowBuffer other = make_rows(Kind::gaussian, shape, 600, 2);
  on_every_device([&](Device& device) {
    Job job(device.joins(), {Output::neighbours, Metric::l2, shape, 100, 500}, [] {}, {0, 0, 20});
    for (const RowBuffer* all : {&usual, &other}) {
      const Rows queries = all->rows().slice({0, 100});
      const Rows rows = all->rows().slice({100, 500});
      REQUIRE((join(job, {queries}, {rows}, 1) == every_pair(Metric::l2, queries, rows, 1)));
      REQUIRE(job.screened_dims() == (all == &usual ? 128 : 300));
    }
  });
}

TEST_CASE("a small job does not look for a projection") {
  CpuDevice device(1);
  const RowBuffer rows = structured_rows(500, 400, 0, 1);
  Job job(device.joins(), {Output::neighbours, Metric::l2, rows.rows().shape, 500, 500}, [] {});
  join(job, {rows.rows()}, {rows.rows()}, 1);
  REQUIRE(job.screened_dims() == 400);
}

TEST_CASE("a join of one query and one row of one dimension is exact", "[device]") {
  on_every_device([](Device& device) {
    for (const Metric metric : all_metrics) {
      check_join(device, Kind::gaussian, metric, {Element::float32, 1}, 1, 1, 5, 1);
    }
  });
}

TEST_CASE("a join ranks every row when k exceeds their number", "[device]") {
  on_every_device([](Device& device) {
    for (const Metric metric : all_metrics) {
      check_join(device, Kind::gaussian, metric, {Element::float32, 9}, 3, 200, 500, 64);
    }
  });
}

TEST_CASE("a join is exact at the most dimensions", "[device]") {
  on_every_device([](Device& device) {
    for (const Metric metric : all_metrics) {
      check_join(device, Kind::dominant_dimension, metric, {Element::float32, max_dims}, 10, 70, 3,
                 60);
    }
  });
}

TEST_CASE("a join is exact with more matches than one device call holds", "[device]") {
  on_every_device([](Device& device) {
    check_join(device, Kind::duplicates, Metric::l2, {Element::float32, 4}, 600, 2500, 2000, 2500);
    // These rows have no bounds, so every pair is listed however small k is.
    check_join(device, Kind::huge, Metric::l2, {Element::float32, 128}, 1000, 600, 2, 600);
  });
}

TEST_CASE("a join is exact with more queries than one slice holds", "[device]") {
  on_every_device([](Device& device) {
    check_join(device, Kind::gaussian, Metric::l2, {Element::float32, 8}, 17000, 150, 2, 150);
  });
}

TEST_CASE("a join is exact on every target") {
  on_every_target([] {
    CpuDevice device(1);
    for (const Metric metric : all_metrics) {
      for (const Kind kind : {Kind::gaussian, Kind::mixed_scales}) {
        check_join(device, kind, metric, {Element::float32, 67}, 29, 333, 5, 200);
        check_join(device, kind, metric, {Element::float32, 197}, kind == Kind::gaussian ? 37 : 13,
                   150, 5, 100);
      }
    }
  });
}

TEST_CASE("a matrix of values matches the reference on every target") {
  on_every_target([] {
    CpuDevice device(1);
    for (const Metric metric : all_metrics) {
      check_values(device, metric, {Element::float32, 200}, 7, 19);
    }
  });
}

// A row and itself have the largest product that their codes can. Were it to overflow, the row
// would seem far from itself.
TEST_CASE("products of int8 codes stay within 16 bits, on every target") {
  for (const size_t dims : {128U, 131U, 190U}) {
    const Shape shape{Element::float32, dims};
    RowBuffer rows(shape, 2 * dims);
    for (size_t row = 0; row < 2 * dims; ++row) {
      auto* values = reinterpret_cast<float*>(rows.extend(1));
      std::fill_n(values, dims, 0);
      std::fill_n(row % 4 < 2 ? values : values + dims - 1 - row / 2, 1 + row / 2,
                  row % 2 ? 1 : -1);
    }
    const Rows all = rows.rows();
    const std::vector<float> origin(3 * dims);
    const std::vector<double> cutoffs(all.count, 0);
    on_every_target([&] {
      CpuDevice device(1);
      Job job(device.joins(), {Output::pairs, Metric::l2, shape, all.count, all.count}, [] {});
      job.fill({Side::queries, 0, {{std::as_bytes(std::span(origin)).data(), 3, shape}}});
      for (const Side side : {Side::queries, Side::candidates}) job.fill({side, 0, {all}});
      REQUIRE(job.run({{0, all.count}, {0, all.count}, 0, cutoffs}).matches.size() == all.count);
    });
  }
}

TEST_CASE("a matrix of values matches the reference on every device", "[device]") {
  on_every_device([](Device& device) {
    for (const Metric metric : all_metrics) {
      check_values(device, metric, {Element::float32, 1}, 1, 1);
      check_values(device, metric, {Element::float32, 390}, 131, 70);
      check_values(device, metric, {Element::float64, 33}, 6, 700);
    }
  });
}

TEST_CASE("a step finds exactly the pairs within a distance, in any part of a job", "[device]") {
  on_every_device([](Device& device) {
    for (const Kind kind : all_kinds) {
      for (const Metric metric : all_metrics) {
        CAPTURE(kind, metric);
        const RowBuffer all = make_rows(kind, {Element::float32, 70}, 500, 1);
        Job job(device.joins(), {Output::pairs, metric, all.rows().shape, 500, 500}, [] {});
        for (const Side side : {Side::queries, Side::candidates}) {
          job.fill({side, 0, {all.rows().slice({0, 333})}});
          job.fill({side, 333, {all.rows().slice({333, 167})}});
        }
        const Rows queries = all.rows().slice({141, 50});
        const Rows rows = all.rows().slice({77, 400});
        const std::vector<Ranking> ranked = every_pair(metric, queries, rows, rows.count);
        std::vector<double> cutoffs;
        std::vector<Ranking> expected;
        for (const Ranking& ranking : ranked) {
          cutoffs.push_back(ranking[cutoffs.size() % 9].first);
          std::erase_if(expected.emplace_back(ranking),
                        [&](const auto& pair) { return pair.first > cutoffs.back(); });
        }
        std::vector<Ranking> found(queries.count);
        for (const Match& match : job.run({{141, 50}, {77, 400}, 0, cutoffs}).matches) {
          found[match.query].emplace_back(match.distance, match.row);
        }
        for (Ranking& ranking : found) std::ranges::sort(ranking);
        REQUIRE((found == expected));
      }
    }
  });
}

TEST_CASE("a step refused for too many pairs succeeds on a smaller range", "[device]") {
  const RowBuffer all = make_rows(Kind::gaussian, {Element::float32, 2}, 5000, 1);
  const std::vector<double> cutoffs(5000, INFINITY);
  on_every_device([&](Device& device) {
    Job job(device.joins(), {Output::pairs, Metric::l2, all.rows().shape, 5000, 5000}, [] {});
    for (const Side side : {Side::queries, Side::candidates}) job.fill({side, 0, {all.rows()}});
    REQUIRE(job.run({{0, 5000}, {0, 5000}, 0, cutoffs}).too_many);
    REQUIRE(job.run({{0, 5000}, {9, 100}, 0, cutoffs}).matches.size() == 500'000);
  });
}

TEST_CASE("groups add up in the order of their rows", "[device]") {
  for (const Shape shape : {Shape{Element::float32, 301}, Shape{Element::float64, 5}}) {
    const RowBuffer all = make_rows(Kind::mixed_scales, shape, 400, 1);
    std::vector<uint32_t> labels(350);
    std::vector<double> expected(6 * shape.dims, 0.5);
    std::vector<double> values(shape.dims);
    for (uint32_t i = 0; i < labels.size(); ++i) {
      labels[i] = i * i % 11;
      if (labels[i] < 2 || labels[i] >= 8) continue;
      all.rows()[50 + i].copy_to(values.data());
      for (size_t dim = 0; dim < shape.dims; ++dim) {
        expected[(labels[i] - 2) * shape.dims + dim] += values[dim];
      }
    }
    on_every_device([&](Device& device) {
      Job job(device.joins(), {Output::neighbours, Metric::l2, shape, 400, 1}, [] {});
      job.fill({Side::queries, 0, {all.rows()}});
      std::vector<double> sums(expected.size(), 0.5);
      job.add_up({50, labels, {2, 6}, sums});
      REQUIRE((sums == expected));
    });
  }
}

TEST_CASE("rows with a query's tag are left out", "[device]") {
  const RowBuffer rows = make_rows(Kind::gaussian, {Element::float32, 16}, 100, 1);
  std::vector<int64_t> tags(100);
  std::iota(tags.begin(), tags.end(), -50);
  std::vector<Ranking> expected = every_pair(Metric::l2, rows.rows(), rows.rows(), 4);
  for (Ranking& ranking : expected) ranking.erase(ranking.begin());
  on_every_device([&](Device& device) {
    REQUIRE(
        (join(device, Metric::l2, {rows.rows(), tags}, {rows.rows(), tags}, 3, 60) == expected));
  });
}

TEST_CASE("queries may be copies of candidates, with their tags", "[device]") {
  constexpr size_t count = 1500;  // of rows so wide that they are copied in pieces
  const RowBuffer all = make_rows(Kind::gaussian, {Element::float64, 1500}, count, 1);
  std::vector<int64_t> tags(count);
  std::iota(tags.begin(), tags.end(), 0);
  const Range copied{100, count - 100};
  const Range asked{copied.count - 20, 20};
  const std::vector<Ranking> ranked =
      every_pair(Metric::l2, all.rows().slice(copied).slice(asked), all.rows(), 2);
  const std::vector<double> cutoffs(asked.count, INFINITY);
  on_every_device([&](Device& device) {
    Job job(device.joins(), {Output::neighbours, Metric::l2, all.rows().shape, count, count},
            [] {});
    REQUIRE_THROWS_AS(job.fill({.copied = copied}), std::length_error);
    job.fill({Side::candidates, 0, {all.rows(), tags}});
    REQUIRE_THROWS_AS(job.fill({.copied = {1, count}}), std::length_error);
    job.fill({.copied = copied});
    const std::span<const Match> found = job.run({asked, {0, count}, 1, cutoffs}).matches;
    REQUIRE(found.size() == asked.count);
    for (const Match& match : found)
      REQUIRE(ranked[match.query][1] == Ranking::value_type{match.distance, match.row});
  });
}

TEST_CASE("rows with a query's tag do not count among its nearest, however many", "[device]") {
  const Shape shape{Element::float32, 200};
  constexpr size_t k = 4;
  std::vector<int64_t> tags(700);
  for (size_t i = 0; i < tags.size(); ++i) tags[i] = static_cast<int64_t>(i % 2);
  for (const Kind kind : all_kinds) {
    const RowBuffer all = make_rows(kind, shape, tags.size(), 1);
    const TaggedRows queries{all.rows().slice({0, 12}), std::span(tags).first(12)};
    for (const Metric metric : coded_metrics) {
      CAPTURE(kind, metric);
      std::vector<Ranking> expected = every_pair(metric, queries.rows, all.rows(), tags.size());
      for (size_t query = 0; query < expected.size(); ++query) {
        std::erase_if(expected[query],
                      [&](const auto& pair) { return tags[pair.second] == tags[query]; });
        expected[query].resize(k);
      }
      on_every_device([&](Device& device) {
        REQUIRE((join(device, metric, queries, {all.rows(), tags}, k, tags.size()) == expected));
      });
    }
  }
}

TEST_CASE("a job past the device's memory fails and leaves nothing behind", "[device]") {
  on_every_device([](Device& device) {
    const JobSpec spec{Output::neighbours, Metric::l2, {Element::float32, 1024}, 100, 1000};
    const Job bystander(device.joins(), spec, [] {});
    Budget::Share rest =
        device.memory().take(device.memory().limit() - device.memory().used() - (1 << 20));
    const size_t used = device.memory().used();
    REQUIRE_THROWS_AS(Job(device.joins(), spec, [] {}), OutOfDeviceMemory);
    REQUIRE(device.memory().used() == used);
    rest = {};
    REQUIRE_NOTHROW(Job(device.joins(), spec, [] {}));
  });
}

TEST_CASE("a small maxsim has the bits of the best pairs' sum") {
  SmallMaxsim small;
  unsigned seed = 0;
  for (const Kind kind : all_kinds) {
    for (const size_t dims : {1, 19, 128}) {
      CAPTURE(kind, dims);
      const RowBuffer all = make_rows(kind, {Element::float32, dims}, 90, ++seed);
      const Rows queries = all.rows().slice({0, 35});
      const Rows document = all.rows().slice({30, 60});
      double expected = 0;
      for (size_t query = 0; query < queries.count; ++query) {
        double nearest = HUGE_VAL;
        for (size_t row = 0; row < document.count; ++row)
          nearest =
              std::min(nearest, distance(Metric::inner_product, queries[query], document[row]));
        expected -= nearest;
      }
      const std::optional<double> found = small.score(queries, document);
      const bool is_extreme =
          kind == Kind::huge || kind == Kind::tiny || kind == Kind::mixed_scales;
      REQUIRE((found ? *found == expected : is_extreme));
    }
  }
}

}  // namespace pgexact::test
