// The vulkan device at the edges of a GPU's limits, and of its 32-bit arithmetic.
#include <numeric>

#include "codec/int8/bounds.h"
#include "device/cpu/cpu_device.h"
#include "jobs/job.h"
#include "support.h"
#include "worker/index_parts.h"

namespace pgexact::test {
namespace {

constexpr size_t small_buffer_bytes = size_t{96} << 10;

Device* device_with_small_buffers() {
  static Device* const device = modest_vulkan_device(small_buffer_bytes).release();
  return device;
}

// The pairs within a distance, in ranges that start and end inside segments.
std::vector<std::tuple<uint32_t, uint32_t, double>> close_pairs(Device& device, const Rows& rows) {
  Job job(device.joins(), {Output::pairs, Metric::l2, rows.shape, rows.count, rows.count}, [] {});
  for (const Side side : {Side::queries, Side::candidates}) {
    job.fill({side, 0, {rows.slice({0, 700})}});
    job.fill({side, 700, {rows.slice({700, rows.count - 700})}});
  }
  const Range queries{500, 1100};
  std::vector<double> cutoffs(queries.count);
  for (size_t i = 0; i < cutoffs.size(); ++i) cutoffs[i] = 10 + static_cast<double>(i % 7) / 2;
  std::vector<std::tuple<uint32_t, uint32_t, double>> found;
  for (const Match& match : job.run({queries, {77, rows.count - 99}, 0, cutoffs}).matches) {
    found.emplace_back(match.query, match.row, match.distance);
  }
  std::ranges::sort(found);
  return found;
}

// Rows in consecutive slots. Each slot has one value: its number plus one.
class NumberedIndex {
 public:
  NumberedIndex(Device& device, const Rows& rows)
      : queue_(device),
        codec_(int8_codec(Metric::l2, rows.shape.dims)),
        centre_(centre_for(Metric::l2, rows)),
        parts_(*codec_, 1, queue_, device.scans().limits(*codec_).most_slots),
        all_{0, rows.count} {
    std::vector<uint32_t> slots(rows.count);
    std::iota(slots.begin(), slots.end(), 0);
    std::vector<uint64_t> values(rows.count);
    std::iota(values.begin(), values.end(), 1);
    parts_.grow(round_up(rows.count, slot_group));
    parts_.write(slots, encoded(*codec_, centre_, rows).rows(), values);
  }

  // Its candidates are sorted.
  Batch search(const Vector& query, size_t wanted, Candidate from = 0, Sieve sieve = {}) const {
    std::vector<std::byte> bytes;
    codec_->append_query(centre_, query, bytes);
    const ScanRequest request{{&all_, 1}, bytes, from, wanted, {}, SIZE_MAX, sieve};
    Batch batch = parts_.scan({&request, 1}).batches.at(0);
    std::ranges::sort(batch.candidates);
    return batch;
  }

 private:
  DeviceQueue queue_;
  std::unique_ptr<const Codec> codec_;
  Centre centre_;
  IndexParts parts_;
  Range all_;
};

}  // namespace

TEST_CASE("a join whose codes fill several Vulkan buffers finds the cpu device's pairs",
          "[device]") {
  Device* device = device_with_small_buffers();
  if (device == nullptr) return;
  const RowBuffer rows = make_rows(Kind::gaussian, {Element::float32, 100}, 2500, 1);
  CpuDevice cpu(1);
  const auto expected = close_pairs(cpu, rows.rows());
  REQUIRE(expected.size() > 10'000);
  REQUIRE((close_pairs(*device, rows.rows()) == expected));
  REQUIRE(device->memory().used() == 0);
}

TEST_CASE("a Vulkan join verifies little more than each query's nearest rows", "[device]") {
  Device* device = device_with_small_buffers();
  if (device == nullptr) return;
  constexpr size_t k = 5;
  const RowBuffer buffer = make_rows(Kind::gaussian, {Element::float32, 100}, 300, 1);
  const Rows rows = buffer.rows();
  const Range queries{40, 20};
  const std::vector<double> cutoffs(queries.count, INFINITY);
  for (const Metric metric : coded_metrics) {
    CAPTURE(metric);
    const Coding coding{centre_for(metric, rows)};
    std::vector<CodeStats> stats(rows.count);
    const auto block =
        device->joins().make_block({Side::candidates, metric, rows.shape, rows.count, true});
    block->write(0, rows, &coding, stats);
    for (size_t i = 0; i < rows.count; ++i) {
      block->set_coefficients(i, std::array{row_coefficients(metric, stats[i])});
    }
    const std::vector everything(queries.count, cutoff_coefficients(metric, {}, INFINITY, 0));
    std::vector<Match> found;
    const Effort effort = device->joins()
                              .match({metric, *block, queries, *block, {0, rows.count}}, everything,
                                     cutoffs, {k, stats, {}, {}}, found)
                              .value_or(Effort{});
    REQUIRE(effort.verified + effort.passed_over == queries.count * rows.count);
    REQUIRE(effort.verified <= 3 * k * queries.count);
    REQUIRE(found.size() >= k * queries.count);
  }
}

TEST_CASE("an index past the largest Vulkan buffer is searched in parts", "[device]") {
  Device* device = device_with_small_buffers();
  if (device == nullptr) return;
  for (const size_t dims : {5, 200}) {
    const RowBuffer rows = make_rows(Kind::gaussian, {Element::float32, dims}, 4000, 1);
    const std::unique_ptr<const Codec> codec = int8_codec(Metric::l2, dims);
    const size_t most_slots = device->scans().limits(*codec).most_slots;
    REQUIRE(most_slots < rows.size() / 3);
    const std::unique_ptr<IndexPart> widest =
        device->scans().make_part(*codec, max_filter_columns + 1);
    widest->grow(most_slots);
    REQUIRE_THROWS_AS(widest->grow(most_slots + slot_group), OutOfDeviceMemory);

    const NumberedIndex index(*device, rows.rows());
    for (const size_t row : {0, 1999, 3999}) {
      REQUIRE(slot_of(index.search(rows.rows()[row], 5).candidates.at(0)) == row);
    }
  }
}

TEST_CASE("slots of equal bounds come in order, from any of many groups", "[device]") {
  const RowBuffer rows = make_rows(Kind::duplicates, {Element::float32, 8}, 70'000, 1);
  on_every_device([&](Device& device) {
    const NumberedIndex index(device, rows.rows());
    Candidate from = 0;
    uint32_t next = 2;  // every fifth row is the query
    for (const size_t wanted : {1, 3, 40, 300, 2000, 1}) {
      const Batch batch = index.search(rows.rows()[2], wanted, from);
      REQUIRE(batch.candidates.size() >= wanted);
      REQUIRE(batch.candidates.size() <= 2 * wanted);
      REQUIRE(std::ranges::all_of(batch.candidates, [&](Candidate one) {
        return slot_of(one) == std::exchange(next, next + 5);
      }));
      from = batch.limit;
    }
  });
}

TEST_CASE("the last token of the longest document counts for each of a query's tokens",
          "[device]") {
  constexpr size_t tokens = 16'384;
  constexpr Shape shape{Element::float32, 4};
  const auto codec =
      make_codec({CodecKind::tokens, Metric::maxsim, Precision::float64, shape.dims});
  const Centre centre{Metric::inner_product, std::vector<double>(shape.dims)};
  std::vector<float> values(tokens * shape.dims);
  values.back() = 2;
  const Rows document{std::as_bytes(std::span(values)).data(), tokens, shape};
  std::vector<uint32_t> slots(tokens);
  std::iota(slots.begin(), slots.end(), 0);
  std::vector<std::byte> query;
  for (size_t i = 0; i < 20; ++i) codec->append_query(centre, document[tokens - 1], query);
  const Range all{0, tokens};
  on_every_device([&](Device& device) {
    const std::unique_ptr<IndexPart> part = device.scans().make_part(*codec, 0);
    part->grow(tokens);
    part->write(slots, encoded(*codec, centre, document).rows());
    const Batch batch = part->scan(std::array{ScanRequest{{&all, 1}, query, 0, 1}}).at(0);
    REQUIRE(batch.candidates.size() == 1);
    REQUIRE(bound_of(batch.candidates[0]) <= -80);
    REQUIRE(bound_of(batch.candidates[0]) > -81);
  });
}

TEST_CASE("the stack of a sieve may be deeper than 32 results", "[device]") {
  SieveMaker maker;
  maker.add(sieve_ranges, 0, std::array<uint64_t, 2>{101, 130});
  for (size_t i = 0; i < 40; ++i)
    maker.add(sieve_ranges, 0, std::array<uint64_t, 2>{0, UINT64_MAX});
  for (size_t i = 0; i < 20; ++i) maker.add(i % 2 == 0 ? sieve_both : sieve_either);
  const RowBuffer rows = make_rows(Kind::gaussian, {Element::float32, 8}, 1000, 1);
  on_every_device([&](Device& device) {
    const Batch batch =
        NumberedIndex(device, rows.rows()).search(rows.rows()[0], 100, 0, maker.sieve());
    REQUIRE(batch.kept == 30);
    REQUIRE(std::ranges::count_if(batch.candidates, [](Candidate one) {
              return slot_of(one) >= 100 && slot_of(one) < 130;
            }) == 30);
  });
}

}  // namespace pgexact::test
