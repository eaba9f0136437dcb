// Times passes over an index on a device, with no SQL and no socket. Prints a line for each size:
// dimensions, rows, queries, the seconds of a pass, and those of a pass over one group of slots.
//
//   pass_bench DEVICE [tenants]    with `tenants`, each query's sieve keeps 10,000 scattered rows
#include <algorithm>
#include <functional>
#include <iostream>
#include <numeric>
#include <random>

#include "util/stopwatch.h"
#include "worker/devices.h"

namespace pgexact {
namespace {

constexpr size_t block_rows = 32768;
constexpr size_t tenant_rows = 10'000;

double median_time(const std::function<void()>& action) {
  std::vector<double> times;
  for (const Stopwatch total; times.size() < 5 || total.seconds() < 0.3;) {
    times.push_back(best_time(1, action));
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void measure(Device& device, size_t dims, size_t rows, const std::vector<size_t>& query_counts,
             bool has_tenants = false) {
  const auto codec =
      make_codec({CodecKind::int8, Metric::l2, Precision::float32, static_cast<uint32_t>(dims)});
  const PartLimits limits = device.scans().limits(*codec);
  if (rows > limits.most_slots || rows * limits.slot_bytes > device.memory().limit()) return;
  const std::unique_ptr<IndexPart> part = device.scans().make_part(*codec, has_tenants ? 1 : 0);
  part->grow(round_up(rows, slot_group));
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  const Centre centre{Metric::l2, std::vector<double>(dims)};
  std::vector<float> values(dims);
  const auto draw = [&] {
    for (float& value : values) value = normal(random);
    return Vector{values.data(), {Element::float32, dims}};
  };

  // Every block has the same codes but its own coefficients, so that no two rows tie.
  const EncodedBuffer block(codec->row_size(), block_rows);
  for (size_t i = 0; i < block_rows; ++i) {
    codec->encode_rows(centre, Rows::of(draw()), block.space().from(i));
  }
  for (size_t first = 0; first < rows; first += block_rows) {
    std::vector<uint32_t> slots(std::min(block_rows, rows - first));
    std::iota(slots.begin(), slots.end(), static_cast<uint32_t>(first));
    std::ranges::shuffle(
        std::span(reinterpret_cast<RowCoefficients*>(block.space().headers), block_rows), random);
    part->write(slots, block.space().rows(slots.size()));
    if (!has_tenants) continue;
    std::vector<uint64_t> tenants(slots.size());
    for (uint64_t& tenant : tenants) tenant = 1 + random() % (rows / tenant_rows);
    part->write_values(slots, tenants);
  }

  for (const size_t count : query_counts) {
    Range slots;
    std::vector<std::vector<std::byte>> queries(count);
    std::vector<SieveMaker> sieves(count);
    std::vector<ScanRequest> requests;
    for (std::vector<std::byte>& query : queries) {
      codec->append_query(centre, draw(), query);
      SieveMaker& own = sieves[requests.size()];
      if (has_tenants) {
        const uint64_t tenant = 1 + requests.size() % (rows / tenant_rows);
        own.add(sieve_ranges, 0, std::array{tenant, tenant});
      }
      requests.push_back({{&slots, 1}, query, 0, 64, {}, SIZE_MAX, own.sieve()});
    }
    std::cout << dims << ' ' << rows << ' ' << count;
    for (const size_t end : {rows, slot_group}) {
      slots.count = end;
      std::cout << ' ' << median_time([&] { part->scan(requests); });
    }
    std::cout << '\n';
  }
}

}  // namespace
}  // namespace pgexact

int main(int argc, char** argv) try {
  using namespace pgexact;
  const std::unique_ptr<Device> device =
      std::move(open_devices({argc > 1 ? argv[1] : "auto"}).devices[0]);
  if (argc > 2) {
    for (const size_t rows : {tenant_rows, 100 * tenant_rows, 1000 * tenant_rows})
      measure(*device, 384, rows, {1, 32}, true);
    return 0;
  }
  measure(*device, 384, 1'000'000, {1});
  measure(*device, 768, 1'000'000, {1, 8, 16, 32});
  measure(*device, 1536, 1'000'000, {1});
  measure(*device, 768, 10'000'000, {1});
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
