#include <algorithm>
#include <latch>
#include <numeric>
#include <thread>

#include "device/cpu/cpu_device.h"
#include "support.h"
#include "worker/device_queue.h"
#include "worker/index_parts.h"

namespace pgexact::test {
namespace {

// An index of two segments with a gap between them, and some free slots.
class Sample {
 public:
  Sample(Device& device, Kind kind, Metric metric, size_t dims, size_t count,
         size_t part_slots = max_slots)
      : part(make_split_replica(device, dims, part_slots)),
        metric_(metric),
        rows_(make_rows(kind, {Element::float32, dims}, count, 1)),
        first_count_(count / 3),
        second_slot_(round_up(first_count_ + 1, slot_group)) {
    const Rows rows = rows_.rows();
    centres_ = {centre_for(metric, rows.slice({0, 1})), centre_for(metric, rows)};
    for (const Range run : {Range{0, first_count_}, Range{first_count_, count - first_count_}}) {
      std::vector<uint32_t> slots;
      std::vector<RowCoefficients> coefficients;
      std::vector<int8_t> codes(run.count * dims);
      for (size_t i = run.first; i < run.end(); ++i) {
        slots.push_back(slot_for(i));
        coefficients.push_back(
            encode_row(centres_[i >= first_count_], rows[i], &codes[(i - run.first) * dims]));
        if (is_free(i)) coefficients.back() = free_slot;
      }
      part->grow(round_up(slots.back() + 1, slot_group));
      part->write({slots, coefficients, codes});
      std::vector<RowCoefficients> read_coefficients(coefficients.size() - 1);
      std::vector<int8_t> held(codes.size() - dims);
      part->read(slots[1], read_coefficients, held.data());
      REQUIRE(std::ranges::equal(held, std::span(codes).subspan(dims)));
      REQUIRE(std::ranges::equal(std::as_bytes(std::span(read_coefficients)),
                                 std::as_bytes(std::span(coefficients).subspan(1))));
    }
  }

  struct Query {
    size_t row;
    std::vector<SegmentQuery> segments;
    std::vector<int16_t> codes;
  };

  Query query(size_t row) const {
    const size_t dims = rows_.rows().shape.dims;
    Query made{row,
               {{0, static_cast<uint32_t>(first_count_), {}},
                {slot_for(first_count_), slot_for(rows_.size()), {}}},
               std::vector<int16_t>(2 * dims)};
    for (size_t i = 0; i < 2; ++i) {
      made.segments[i].coefficients =
          encode_query(centres_[i], rows_.rows()[row], Precision::float64, &made.codes[i * dims]);
    }
    return made;
  }

  // Every row is in the batch under a valid bound, or else is no nearer than the batch's limit.
  void check(const Query& query, size_t wanted, const Batch& batch) const {
    const double allowance =
        rounding_allowance(metric_, Precision::float64, rows_.rows().shape.dims);
    std::vector<Candidate> by_slot(slot_for(rows_.size()), batch.limit);
    for (const Candidate candidate : batch.candidates) by_slot.at(slot_of(candidate)) = candidate;
    size_t present = 0;
    size_t too_high = 0;
    for (size_t i = 0; i < rows_.size(); ++i) {
      if (is_free(i)) continue;
      const Candidate candidate = by_slot[slot_for(i)];
      if (candidate < batch.limit) ++present;
      if (candidate == no_candidate ||
          distance_bound(metric_, bound_of(candidate), allowance) >
              distance(metric_, rows_.rows()[i], rows_.rows()[query.row])) {
        ++too_high;
      }
    }
    REQUIRE(too_high == 0);
    REQUIRE(present == batch.candidates.size());
    REQUIRE(present <= 2 * wanted);
    REQUIRE((present >= wanted || batch.limit == no_candidate));
  }

  size_t used() const { return rows_.size() - divide_up(rows_.size(), 7); }

  std::unique_ptr<IndexPart> part;

 private:
  static bool is_free(size_t row) { return row % 7 == 0; }
  uint32_t slot_for(size_t row) const {
    return static_cast<uint32_t>(row < first_count_ ? row : row - first_count_ + second_slot_);
  }

  Metric metric_;
  RowBuffer rows_;
  size_t first_count_;
  size_t second_slot_;
  std::array<Centre, 2> centres_;
};

void check_pass(const Sample& sample, size_t queries) {
  std::vector<Sample::Query> made;
  std::vector<ScanRequest> requests;
  made.reserve(queries);
  requests.reserve(queries);
  for (size_t i = 0; i < queries; ++i) {
    made.push_back(sample.query(i));
    requests.push_back({made[i].segments, made[i].codes, 0, size_t{1} << (i * 3 % 14)});
  }
  const std::vector<Batch> batches = sample.part->scan(requests);
  REQUIRE(batches.size() == queries);
  for (size_t i = 0; i < queries; ++i) sample.check(made[i], requests[i].wanted, batches[i]);
}

}  // namespace

TEST_CASE("a pass answers every query in it, on every device", "[device]") {
  on_every_device([](Device& device) {
    for (const Metric metric : coded_metrics) {
      for (const Kind kind : all_kinds) {
        CAPTURE(metric, kind);
        check_pass(Sample(device, kind, metric, 70, 900), 5);
      }
    }
    const Sample many(device, Kind::gaussian, Metric::l2, 3, 40'000);
    for (const size_t queries : {1, 9, 35}) check_pass(many, queries);
    check_pass(Sample(device, Kind::duplicates, Metric::cosine, max_dims, 40), 2);
  });
}

TEST_CASE("a pass over an index in several parts answers every query", "[device]") {
  on_every_device([](Device& device) {
    for (const size_t part_slots : {slot_group, 3 * slot_group, 8 * slot_group}) {
      for (const Kind kind : {Kind::gaussian, Kind::duplicates, Kind::huge}) {
        check_pass(Sample(device, kind, Metric::l2, 20, 1700, part_slots), 5);
      }
    }
  });
}

TEST_CASE("queries that share a matrix product get the candidates that they get alone") {
  on_every_target([] {
    CpuDevice device(1);
    for (const Metric metric : coded_metrics) {
      for (const Kind kind : all_kinds) {
        CAPTURE(metric, kind);
        const Sample sample(device, kind, metric, 37, 1200);
        std::vector<Sample::Query> made(20);
        std::vector<ScanRequest> requests;
        for (Sample::Query& query : made) {
          query = sample.query(requests.size());
          requests.push_back({query.segments, query.codes, 0, 8});
        }
        std::vector<Batch> together = sample.part->scan(requests);
        for (size_t i = 0; i < requests.size(); ++i) {
          Batch alone =
              sample.part->scan(std::array{ScanRequest{made[i].segments, made[i].codes, 0, 16}})[0];
          std::erase_if(alone.candidates,
                        [&](Candidate found) { return found >= together[i].limit; });
          REQUIRE(std::ranges::is_permutation(alone.candidates, together[i].candidates));
        }
      }
    }
  });
}

TEST_CASE("batches that follow one another return every slot once", "[device]") {
  const size_t part_slots = GENERATE(max_slots, 5 * slot_group);
  on_every_device([&](Device& device) {
    for (const Kind kind : {Kind::gaussian, Kind::duplicates, Kind::huge}) {
      const Sample sample(device, kind, Metric::l2, 8, 3000, part_slots);
      const Sample::Query query = sample.query(1);
      Batch all{{}, 0};
      for (size_t wanted = 1; all.limit != no_candidate;
           wanted = std::min<size_t>(wanted * 3, 500)) {
        const Batch batch = sample.part->scan(
            std::array{ScanRequest{query.segments, query.codes, all.limit, wanted}})[0];
        all.candidates.insert(all.candidates.end(), batch.candidates.begin(),
                              batch.candidates.end());
        all.limit = batch.limit;
      }
      REQUIRE(all.candidates.size() == sample.used());
      sample.check(query, sample.used(), all);
    }
  });
}

TEST_CASE("scans that wait are merged, and each gets its own answer", "[device]") {
  on_every_device([](Device& device) {
    const Sample sample(device, Kind::gaussian, Metric::cosine, 40, 2000);
    DeviceQueue queue;
    std::vector<DeviceQueue::Answer> answers(12);
    std::vector<std::thread> threads;
    std::latch started(12);
    queue.change([&] {
      for (size_t i = 0; i < answers.size(); ++i) {
        threads.emplace_back([&, i] {
          const Sample::Query query = sample.query(i);
          started.count_down();
          answers[i] =
              queue.scan(*sample.part, std::array{ScanRequest{query.segments, query.codes, 0, 10}});
        });
      }
      started.wait();
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    });
    for (std::thread& thread : threads) thread.join();
    for (size_t i = 0; i < answers.size(); ++i) {
      sample.check(sample.query(i), 10, answers[i].batches.at(0));
    }
    REQUIRE(std::ranges::count(answers, true, &DeviceQueue::Answer::led_pass) < 12);
  });
}

}  // namespace pgexact::test
