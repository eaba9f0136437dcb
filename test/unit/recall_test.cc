// A recall target's calibration, on simulated searches; and the refinement of cells.
#include <numeric>
#include <random>

#include "codec/cells/cell_refinement.h"
#include "search/recall_calibration.h"
#include "support.h"

namespace pgexact::test {
namespace {

// The levels of a search's true neighbours vary together, since some queries are harder.
class SimulatedSearches {
 public:
  explicit SimulatedSearches(size_t rows) : needed_(rows) {}

  struct Outcome {
    double missed = 0;
    double measured_missed = 0;  // the mean over the audits
    double audited_work = 0;     // as a share of all
  };

  // An approximate search takes a tenth of an exact one's work.
  Outcome run(size_t count, double target, double mean_level) {
    Outcome sums;
    double audits = 0;
    double work = 0;
    for (size_t i = 0; i < count; ++i) {
      const double hardness = 12 * normal_(random_);
      for (size_t& level : needed_)
        level = static_cast<size_t>(std::max(0.0, mean_level + hardness + 15 * normal_(random_)));
      const std::optional<size_t> reach = calibration.reach_for(target);
      if (calibration.takes_audit(1)) {
        const std::optional<double> measured = calibration.add_audit(needed_, target, 0);
        REQUIRE(measured.has_value() == reach.has_value());
        sums.measured_missed += 1 - measured.value_or(1);
        ++audits;
        continue;
      }
      calibration.add_search(reach ? 0.1 : 1);
      work += reach ? 0.1 : 1;
      const auto is_missed = [&](size_t level) { return reach && level > *reach; };
      sums.missed += static_cast<double>(std::ranges::count_if(needed_, is_missed)) /
                     static_cast<double>(needed_.size() * count);
    }
    return {sums.missed, sums.measured_missed / audits, audits / (audits + work)};
  }

  RecallCalibration calibration;

 private:
  std::vector<size_t> needed_;
  std::mt19937 random_{1};
  std::normal_distribution<double> normal_;
};

TEST_CASE("a calibration meets its target without wasting most of it", "[recall]") {
  const size_t rows = GENERATE(1, 10, 100);
  const double target = GENERATE(0.5, 0.9, 0.99);
  INFO(rows << " rows at " << target);
  SimulatedSearches searches(rows);
  CHECK(searches.run(200, target, 100).missed == 0);
  const auto [missed, measured_missed, audited_work] =
      searches.run(100'000 / rows + 20'000, target, 100);
  CHECK(missed < 1 - target);
  CHECK(missed > (1 - target) / 10);
  CHECK(std::abs(measured_missed - missed) < (1 - target) / 2 + 0.01);
  CHECK(audited_work < 0.05);
}

TEST_CASE("a calibration foresees the work of its next search", "[recall]") {
  SimulatedSearches searches(10);
  CHECK(std::isinf(searches.calibration.next_work()));
  searches.run(1000, 0.9, 100);
  CHECK(std::abs(searches.calibration.next_work() - 0.1) < 1e-3);
}

TEST_CASE("a calibration starts again when the queries become harder", "[recall]") {
  constexpr double target = 0.95;
  SimulatedSearches searches(10);
  searches.run(50'000, target, 100);
  const size_t before = searches.calibration.reach_for(target).value();
  CHECK(searches.run(5000, target, 130).missed > 1 - target);
  CHECK(searches.run(20'000, target, 130).missed < 1 - target);
  CHECK(searches.calibration.reach_for(target).value() > before + 20);
}

TEST_CASE("no reach is given if too many rows are beyond every reach", "[recall]") {
  SimulatedSearches searches(10);
  CHECK(searches.run(2000, 0.9, RecallCalibration::levels).missed == 0);
  CHECK_FALSE(searches.calibration.reach_for(0.9));
  CHECK(searches.calibration.reach_for(0.9999) == std::nullopt);
}

TEST_CASE("refining moves rows to their clusters and loses none", "[recall]") {
  constexpr size_t dims = 32;
  constexpr size_t cluster_rows = 100;
  constexpr size_t count = 20 * cluster_rows;
  constexpr size_t skipped = 7;
  std::mt19937 random(1);
  std::vector<int8_t> sketches(count * dims);
  for (int8_t& value : sketches) value = static_cast<int8_t>(static_cast<int>(random() % 9) - 4);
  for (size_t row = 0; row < count; ++row) sketches[row * dims + row / cluster_rows] = 120;

  // Each cell starts with a third of its rows from the next cluster.
  std::vector<uint64_t> entries(skipped, UINT64_MAX);
  std::vector<Range> cells;
  for (size_t row = 0; row < count; ++row) entries.push_back((row + cluster_rows / 3) % count);
  for (size_t first = 0; first < count; first += cluster_rows)
    cells.push_back({skipped + first, cluster_rows});
  ThreadPool pool(2);
  cells = refine_cells(sketches.data(), dims, entries, cells, pool);

  REQUIRE(cells.size() == count / cluster_rows);
  CHECK(std::ranges::count(entries, UINT64_MAX) == skipped);
  for (size_t cell = 0; cell < cells.size(); ++cell) {
    const std::span own = std::span(entries).subspan(cells[cell].first, cells[cell].count);
    std::ranges::sort(own);
    std::vector<uint64_t> cluster(cluster_rows);
    std::iota(cluster.begin(), cluster.end(), cell * cluster_rows);
    CHECK(std::ranges::equal(own, cluster));
  }
}

}  // namespace
}  // namespace pgexact::test
