#include "cost/measurement.h"

#include <array>
#include <cstring>
#include <numeric>
#include <random>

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
    Job job(device.joins(), {output, metric, sample_shape, queries, rows}, [] {});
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
  constexpr uint32_t dims = sample_shape.dims;
  const auto codec = make_codec({CodecKind::int8, Metric::l2, Precision::float64, dims});
  const Centre centre{Metric::l2, std::vector<double>(dims)};
  const EncodedBuffer rows(codec->row_size(), sample.count);
  codec->encode_rows(centre, sample, rows.space());
  const size_t slots =
      round_up(std::min(size_t{32} << 20, device.memory().limit() / 4) / dims, sample.count);
  const std::unique_ptr<IndexPart> part = device.scans().make_part(*codec, 0);
  part->grow(slots);
  std::vector<uint32_t> places(sample.count);
  for (uint32_t first = 0; first < slots; first += sample_rows) {
    std::iota(places.begin(), places.end(), first);
    part->write(places, rows.rows());
  }
  std::vector<std::byte> query;
  codec->append_query(centre, sample[0], query);
  const auto time_pass = [&](Range range) {
    return best_time(3, [&] { part->scan(std::array{ScanRequest{{&range, 1}, query, 0, 64}}); });
  };
  costs.pass = time_pass({0, slot_group});
  costs.code =
      std::max(time_pass({0, slots}) - costs.pass, 0.0) / static_cast<double>(slots * dims);
}

double edge_cost(GraphDevice& device, const Budget& memory) {
  const auto nodes = static_cast<uint32_t>(std::min<size_t>(1 << 16, memory.limit() / 1024));
  std::minstd_rand random(1);
  std::vector<Edge> edges(size_t{8} * nodes);
  for (Edge& edge : edges)
    edge = {static_cast<uint32_t>(random() % nodes), static_cast<uint32_t>(random() % nodes)};
  std::vector<uint32_t> levels(nodes);
  const Graph graph{{LevelRule::nearest, nodes, 1, no_level}, edges};
  return best_time(3, [&] { device.find_levels(graph, levels, [] {}); }) /
         static_cast<double>(edges.size());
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
  if (GraphDevice* graphs = device.graphs()) costs.edge = edge_cost(*graphs, device.memory());
  return costs;
}

double measure_copy() {
  const std::vector<std::byte> from(max_tile_bytes, std::byte{1});
  std::vector<std::byte> to(from.size());
  void* volatile target = to.data();
  return best_time(3, [&] { std::memcpy(target, from.data(), from.size()); }) /
         static_cast<double>(from.size());
}

}  // namespace pgexact
