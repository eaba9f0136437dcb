// The choice between backend and worker, from given costs.
#include "cost/cost_model.h"

#include <bit>

#include "support.h"

namespace pgexact::test {
namespace {

constexpr DeviceCosts cpu_costs{2e-5, 1e-9, 2e-11, 2e-10, 1e-10, 2e-6, 6e-11, 0};
constexpr DeviceCosts gpu_costs{2e-4, 3e-10, 1e-14, 1e-12, 1e-12, 4e-5, 3e-13, 0};

constexpr Costs idle_costs{cpu_costs, gpu_costs, 5e-5, 1e-10};

// As if each of the worker's steps had waited for another program.
Costs measured_under_load(double least_speedup) {
  const DeviceCosts worker{0.05, 5e-8, 3e-10, 5e-10, 5e-10, 0.01, 3e-10, 0};
  return cost::without_contention({cpu_costs, worker, 0.008, 1e-10}, least_speedup);
}

bool offloads(const Costs& costs, size_t queries, size_t rows, Output output = Output::neighbours,
              Metric metric = Metric::l2) {
  const JobSpec spec{output, metric, {Element::float32, 768}, queries, rows};
  return cost::worker_joins_faster(costs, spec, rows, false);
}

}  // namespace

TEST_CASE("a small job stays in the backend") { REQUIRE_FALSE(offloads(idle_costs, 1, 100)); }

TEST_CASE("a large job goes to a faster worker") { REQUIRE(offloads(idle_costs, 1000, 1000)); }

TEST_CASE("a large job stays in the backend if the worker is no faster") {
  REQUIRE_FALSE(offloads({cpu_costs, cpu_costs, 5e-5, 1e-10}, 1000, 1000));
}

TEST_CASE("costs that were measured on a busy host do not turn plans away from the index") {
  const auto planned = [](double code_time) {
    DeviceCosts backend = cpu_costs;
    backend.code = code_time;
    return cost::planned_pass_time({backend, gpu_costs, 5e-5, 1e-10}, 300, 30'000);
  };
  REQUIRE(planned(10 * cost::usual_code_time) == planned(cost::usual_code_time));
  REQUIRE(planned(cost::usual_code_time / 2) < planned(cost::usual_code_time));
}

TEST_CASE("a worker that was measured under load still gets the large work, and only that") {
  const Costs costs = measured_under_load(4);
  for (const auto& [output, metric] : {std::pair{Output::neighbours, Metric::l2},
                                       {Output::neighbours, Metric::l1},
                                       {Output::distances, Metric::l2}}) {
    CAPTURE(output, metric);
    REQUIRE(offloads(costs, 1000, 1000, output, metric));
    REQUIRE_FALSE(offloads(costs, 10, 100, output, metric));
  }
  REQUIRE(cost::worker_scans_faster(costs, 2000));
  REQUIRE_FALSE(cost::worker_scans_faster(costs, 100));
  REQUIRE(cost::worker_moves_faster(costs, 100'000, 1000, 1000));
}

TEST_CASE("a worker with one thread gets no join, whatever was measured") {
  REQUIRE_FALSE(offloads(measured_under_load(1), 1000, 1000));
}

TEST_CASE("an idle host's costs stand as they were measured") {
  using Figures = std::array<double, sizeof(Costs) / sizeof(double)>;
  REQUIRE(std::bit_cast<Figures>(cost::without_contention(idle_costs, 4)) ==
          std::bit_cast<Figures>(idle_costs));
}

}  // namespace pgexact::test
