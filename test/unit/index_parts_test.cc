// Passes over an index in the worker, on every device.
#include "worker/index_parts.h"

#include <algorithm>
#include <latch>
#include <numeric>
#include <thread>

#include "device/cpu/cpu_device.h"
#include "support.h"

namespace pgexact::test {
namespace {

// An index of two segments with a gap between them, and some free slots.
class Sample {
 public:
  Sample(Device& device, Kind kind, Metric metric, size_t dims, size_t count,
         size_t part_slots = max_slots)
      : queue(device),
        codec(int8_codec(metric, dims)),
        parts(*codec, 0, queue, part_slots),
        rows_(make_rows(kind, {Element::float32, dims}, count, 1)),
        ranges_{{{0, count / 3}, {round_up(count / 3 + 1, slot_group), count - count / 3}}},
        centres_{centre_for(metric, rows_.rows().slice({0, 1})), centre_for(metric, rows_.rows())} {
    for (size_t segment = 0, row = 0; segment < 2; ++segment) {
      const Range range = ranges_.at(segment);
      const EncodedBuffer written =
          encoded(*codec, centres_.at(segment), rows_.rows().slice({row, range.count}));
      for (size_t i = 0; i < range.count; ++i, ++row) {
        if (is_free(row)) codec->mark_free(written.space().from(i), 1);
      }
      std::vector<uint32_t> slots(range.count);
      std::iota(slots.begin(), slots.end(), static_cast<uint32_t>(range.first));
      parts.grow(round_up(range.end(), slot_group));
      parts.write(slots, written.rows());
      const EncodedBuffer read(codec->row_size(), range.count - 1);
      parts.read({range.first + 1, range.count - 1}, read.space());
      REQUIRE((read.rows() == written.rows().slice({1, range.count - 1})));
    }
  }

  struct Query {
    size_t row;
    std::vector<std::byte> bytes;
  };

  Query query(size_t row) const {
    Query made{row, {}};
    for (const Centre& centre : centres_)
      codec->append_query(centre, rows_.rows()[row], made.bytes);
    return made;
  }

  ScanRequest request(const Query& query, size_t wanted, Candidate from = 0,
                      SlotMask mask = {}) const {
    return {ranges_, query.bytes, from, wanted, mask};
  }

  Batch scan(const ScanRequest& one) const { return parts.scan({&one, 1}).batches.at(0); }

  // Every row is in the batch under a valid bound, or else is no nearer than the batch's limit.
  void check(const Query& query, size_t wanted, const Batch& batch, SlotMask mask = {}) const {
    std::vector<Candidate> by_slot(ranges_[1].end(), batch.limit);
    for (const Candidate candidate : batch.candidates) by_slot.at(slot_of(candidate)) = candidate;
    size_t present = 0;
    size_t too_high = 0;
    for (size_t i = 0; i < rows_.size(); ++i) {
      if (is_free(i) || mask.leaves_out(slot_for(i))) continue;
      const Candidate candidate = by_slot[slot_for(i)];
      if (candidate < batch.limit) ++present;
      if (candidate == no_candidate ||
          codec->least_distance(bound_of(candidate)) >
              distance(codec->spec().metric, rows_.rows()[i], rows_.rows()[query.row])) {
        ++too_high;
      }
    }
    REQUIRE(too_high == 0);
    REQUIRE(present == batch.candidates.size());
    REQUIRE(present <= 2 * wanted);
    REQUIRE((present >= wanted || batch.limit == no_candidate));
  }

  size_t used() const { return rows_.size() - divide_up(rows_.size(), 7); }

  DeviceQueue queue;
  std::unique_ptr<const Codec> codec;
  IndexParts parts;

 private:
  static bool is_free(size_t row) { return row % 7 == 0; }
  size_t slot_for(size_t row) const {
    return row < ranges_[0].count ? row : row - ranges_[0].count + ranges_[1].first;
  }

  RowBuffer rows_;
  std::array<Range, 2> ranges_;
  std::array<Centre, 2> centres_;
};

// Every other query has the mask.
void check_pass(const Sample& sample, size_t queries, SlotMask mask = {}) {
  for (size_t first = 0; first < queries; first += DeviceQueue::most_merged) {
    std::vector<Sample::Query> made(std::min(DeviceQueue::most_merged, queries - first));
    std::vector<ScanRequest> requests;
    for (Sample::Query& query : made) {
      const size_t i = first + requests.size();
      query = sample.query(i);
      requests.push_back(
          sample.request(query, size_t{1} << (i * 3 % 14), 0, i % 2 == 0 ? mask : SlotMask{}));
    }
    const std::vector<Batch> batches = sample.parts.scan(requests).batches;
    REQUIRE(batches.size() == made.size());
    for (size_t i = 0; i < made.size(); ++i) {
      sample.check(made[i], requests[i].wanted, batches[i], requests[i].mask);
    }
  }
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

TEST_CASE("a pass leaves out the slots of a request's mask, and no others", "[device]") {
  on_every_device([](Device& device) {
    for (const size_t words : {1, 37, 200}) {
      std::vector<uint32_t> mask(words);
      for (size_t i = 0; i < words; ++i) mask[i] = ~static_cast<uint32_t>(i * i * 2654435761U);
      for (const size_t part_slots : {max_slots, 3 * slot_group}) {
        const Sample sample(device, Kind::gaussian, Metric::l2, 200, 1700, part_slots);
        for (const size_t queries : {1, 20}) check_pass(sample, queries, {mask});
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
          requests.push_back(sample.request(query, 8));
        }
        const std::vector<Batch> together = sample.parts.scan(requests).batches;
        for (size_t i = 0; i < requests.size(); ++i) {
          Batch alone = sample.scan(sample.request(made[i], 16));
          std::erase_if(alone.candidates,
                        [&](Candidate found) { return found >= together[i].limit; });
          REQUIRE(std::ranges::is_permutation(alone.candidates, together[i].candidates));
        }
      }
    }
  });
}

TEST_CASE("batches that follow one another return every slot once", "[device]") {
  // Without the type, Catch2 2 would keep a reference to the temporary.
  const size_t part_slots = GENERATE(as<size_t>{}, max_slots, 5 * slot_group);
  on_every_device([&](Device& device) {
    for (const Kind kind : {Kind::gaussian, Kind::duplicates, Kind::huge}) {
      const Sample sample(device, kind, Metric::l2, 8, 3000, part_slots);
      const Sample::Query query = sample.query(1);
      Batch all{{}, 0};
      for (size_t wanted = 1; all.limit != no_candidate;
           wanted = std::min<size_t>(wanted * 3, 500)) {
        const Batch batch = sample.scan(sample.request(query, wanted, all.limit));
        all.candidates.insert(all.candidates.end(), batch.candidates.begin(),
                              batch.candidates.end());
        all.limit = batch.limit;
      }
      REQUIRE(all.candidates.size() == sample.used());
      sample.check(query, sample.used(), all);
    }
  });
}

TEST_CASE("searches that wait share a pass, and each gets its own answer", "[device]") {
  on_every_device([](Device& device) {
    Sample sample(device, Kind::gaussian, Metric::cosine, 40, 2000);
    std::vector<DeviceQueue::Answer> answers(12);
    std::vector<std::thread> threads;
    std::latch started(12);
    sample.queue.change([&] {
      for (size_t i = 0; i < answers.size(); ++i) {
        threads.emplace_back([&, i] {
          const Sample::Query query = sample.query(i);
          started.count_down();
          answers[i] = sample.parts.scan(std::array{sample.request(query, 10)});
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
