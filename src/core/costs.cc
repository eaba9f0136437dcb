#include "core/costs.h"

#include <algorithm>
#include <cstring>
#include <random>
#include <vector>

#include "core/stopwatch.h"

namespace pgexact {
namespace {

constexpr Shape sample_shape{Element::float32, 256};
constexpr size_t sample_rows = 4096;

std::vector<float> sample_values() {
  std::minstd_rand random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): any fixed data will do
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> values(sample_rows * sample_shape.dims);
  for (float& value : values) value = uniform(random);
  return values;
}

double time_job(Device& device, const Rows& sample, Output output, Metric metric, size_t queries,
                size_t rows) {
  const std::vector<double> cutoffs(queries, INFINITY);
  return best_time(2, [&] {
    Job job(device, {output, metric, sample_shape, queries, rows}, [] {});
    job.add_queries({sample.slice({sample.count - queries, queries})});
    job.run({{sample.slice({0, rows})}, 0, 1, cutoffs, 0});
  });
}

// Raises the number of queries until they take long enough to time.
double pair_cost(Device& device, const Rows& sample, Output output, Metric metric) {
  constexpr size_t few = 9;
  constexpr size_t rows = 2048;
  const double base = time_job(device, sample, output, metric, few, rows);
  for (size_t queries = 32;; queries *= 4) {
    const double extra = time_job(device, sample, output, metric, queries, rows) - base;
    if (extra > 2e-3 || queries == rows) {
      return std::max(extra, 1e-6) /
             static_cast<double>((queries - few) * rows * sample_shape.dims);
    }
  }
}

double job_time(const DeviceCosts& costs, const JobSpec& spec, double elements, double work) {
  if (spec.coded()) return costs.job + elements * costs.load + work * costs.coded;
  return costs.job + work * (spec.output == Output::neighbours ? costs.full : costs.dense);
}

}  // namespace

DeviceCosts measure_device(Device& device) {
  const std::vector<float> values = sample_values();
  const Rows sample{std::as_bytes(std::span(values)).data(), sample_rows, sample_shape};
  DeviceCosts costs{};
  costs.job = time_job(device, sample, Output::neighbours, Metric::l2, 9, 128);
  costs.load = time_job(device, sample, Output::neighbours, Metric::l2, 9, sample_rows) /
               static_cast<double>(values.size());
  costs.coded = pair_cost(device, sample, Output::neighbours, Metric::l2);
  costs.full = pair_cost(device, sample, Output::neighbours, Metric::l1);
  costs.dense = pair_cost(device, sample, Output::distances, Metric::l2);
  return costs;
}

double measure_copy() {
  const std::vector<std::byte> from(max_tile_bytes, std::byte{1});
  std::vector<std::byte> to(from.size());
  void* volatile target = to.data();
  return best_time(3, [&] { std::memcpy(target, from.data(), from.size()); }) /
         static_cast<double>(from.size());
}

bool worker_is_faster(const Costs& costs, const JobSpec& spec, size_t rows, bool streaming) {
  // A stream's length is unknown. Counting it as a few tiles keeps the costs of starting a job
  // from outweighing all that follows.
  if (streaming) rows *= 4;
  const auto pairs = static_cast<double>(spec.queries * rows);
  const double work = pairs * static_cast<double>(spec.shape.dims);
  const auto elements = static_cast<double>((spec.queries + rows) * spec.shape.dims);
  const auto bytes = static_cast<double>((spec.queries + rows) * spec.shape.row_bytes());
  const double returned = spec.output == Output::neighbours ? 0 : pairs * sizeof(float);

  // Either way the backend copies the rows once: into its own device, or into the segment.
  const double here = job_time(costs.backend, spec, elements, work);
  const double there = job_time(costs.worker, spec, elements, work) + bytes * costs.copy;
  const double requests = 3 * costs.round_trip + 2 * returned * costs.copy;
  // Even the quickest input takes a few copies' time to read, which the worker's time hides in.
  const double hidden = streaming ? 3 * bytes * costs.copy : 0;
  return std::max(0.0, there - hidden) + requests < here;
}

}  // namespace pgexact
