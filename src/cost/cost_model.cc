#include "cost/cost_model.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "format/v1/pages.h"
#include "util/stopwatch.h"

namespace pgexact {
namespace {

constexpr Shape sample_shape{Element::float32, 256};
constexpr size_t sample_rows = 4096;

std::vector<float> sample_values() {
  std::minstd_rand random(1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> values(sample_rows * sample_shape.dims);
  for (float& value : values) value = uniform(random);
  return values;
}

double time_job(Device& device, const Rows& sample, Output output, Metric metric, size_t queries,
                size_t rows) {
  const std::vector<double> cutoffs(queries, INFINITY);
  return best_time(3, [&] {
    Job job(device, {output, metric, sample_shape, queries, rows}, [] {});
    job.fill({Side::queries, 0, {sample.slice({sample.count - queries, queries})}});
    job.fill({Side::candidates, 0, {sample.slice({0, rows})}});
    job.run({{0, queries}, {0, rows}, 1, cutoffs, 0});
  });
}

// Raises the number of queries until they take long enough to time.
double pair_cost(Device& device, const Rows& sample, Output output, Metric metric) {
  constexpr size_t few = 9;
  constexpr size_t rows = 2048;
  const double base = time_job(device, sample, output, metric, few, rows);
  for (size_t queries = 32;; queries *= 4) {
    const double extra = time_job(device, sample, output, metric, queries, rows) - base;
    if (extra > 4e-3 || queries == rows) {
      return std::max(extra, 1e-6) /
             static_cast<double>((queries - few) * rows * sample_shape.dims);
    }
  }
}

// Sets costs.pass and costs.code.
void measure_scan(Device& device, const Rows& sample, DeviceCosts& costs) {
  constexpr size_t dims = sample_shape.dims;
  const Centre centre{Metric::l2, std::vector<double>(dims)};
  std::vector<RowCoefficients> coefficients(sample.count);
  std::vector<int8_t> codes(sample.count * dims);
  for (size_t i = 0; i < sample.count; ++i)
    coefficients[i] = encode_row(centre, sample[i], &codes[i * dims]);
  const size_t slots =
      round_up(std::min(size_t{32} << 20, device.memory().limit() / 4) / dims, sample.count);
  const std::unique_ptr<IndexPart> part = device.make_part(dims);
  part->grow(slots);
  std::vector<uint32_t> places(sample.count);
  for (uint32_t first = 0; first < slots; first += sample_rows) {
    std::iota(places.begin(), places.end(), first);
    part->write({places, coefficients, codes});
  }
  std::vector<int16_t> query(dims);
  const BoundCoefficients bound_coefficients =
      encode_query(centre, sample[0], Precision::float64, query.data());
  const auto time_pass = [&](size_t end) {
    const std::array segments{SegmentQuery{0, static_cast<uint32_t>(end), bound_coefficients}};
    return best_time(3, [&] { part->scan(std::array{ScanRequest{segments, query, 0, 64}}); });
  };
  costs.pass = time_pass(slot_group);
  costs.code = std::max(time_pass(slots) - costs.pass, 0.0) / static_cast<double>(slots * dims);
}

double work_time(const DeviceCosts& costs, const JobSpec& spec, double elements, double work) {
  if (spec.coded()) return elements * costs.load + work * costs.coded;
  return work * (gives_matches(spec.output) ? costs.full : costs.dense);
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
  measure_scan(device, sample, costs);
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
  const double returned = gives_matches(spec.output) ? 0 : pairs * sizeof(float);

  // Either way the backend copies the rows once: into its own device, or into the segment.
  const double here = work_time(costs.backend, spec, elements, work);
  const double there = work_time(costs.worker, spec, elements, work) + bytes * costs.copy;
  const double requests = 3 * costs.round_trip + 2 * returned * costs.copy;
  // No job starts faster in the worker, whatever a noisy measurement says.
  const double start = std::max(0.0, costs.worker.job - costs.backend.job);
  // Even the quickest input takes a few copies' time to read, which the worker's time hides in.
  const double hidden = streaming ? 3 * bytes * costs.copy : 0;
  return std::max(0.0, there - hidden) + start + requests < here;
}

double backend_scan_time(const Costs& costs, size_t pages) {
  constexpr double buffer_lookup = 2e-7;
  return static_cast<double>(pages) * (buffer_lookup + format::page_bytes * costs.backend.code);
}

double worker_scan_time(const Costs& costs, size_t pages) {
  return costs.round_trip + costs.worker.pass +
         static_cast<double>(pages * format::page_bytes) * costs.worker.code;
}

}  // namespace pgexact
