// Passes and joins on every device and SIMD target, for L1, bit strings and sparse vectors.
#include <bitset>
#include <map>
#include <numeric>
#include <random>

#include "device/cpu/cpu_device.h"
#include "jobs/job.h"
#include "support.h"
#include "worker/index_parts.h"

namespace pgexact::test {
namespace {

// Rows of any element, each also as a dense float64 vector for the references.
class Samples {
 public:
  // Row i has about density(i) of its elements set. A sparse row's places are `spread` apart.
  // Bit string 10 has none set.
  Samples(Element element, size_t dims, size_t count, unsigned seed, Kind kind = Kind::gaussian,
          uint32_t spread = 1)
      : shape_{element, dims * spread},
        dense_(make_rows(kind, {Element::float32, dims}, count, seed)) {
    std::mt19937 random(seed);
    for (size_t row = 0; row < count; ++row) {
      auto* values = static_cast<float*>(const_cast<void*>(dense_.rows()[row].data));
      for (size_t i = 1; i < dims && !is_dense(element); ++i) {
        if (random() % (2 + row % 7 * (i % 5)) != 0) values[i] = 0;
      }
      if (element == Element::bit)
        std::transform(values, values + dims, values,
                       [&](float x) { return x > 0 && row != 10 ? 1 : 0; });
      add({values, dims}, spread);
    }
  }

  Samples(Element element, RowBuffer given)
      : shape_{element, given.rows().shape.dims}, dense_(std::move(given)) {
    for (size_t row = 0; row < dense_.rows().count; ++row) add(values(row), 1);
  }

  std::span<const float> values(size_t row) const {
    return {static_cast<const float*>(dense_.rows()[row].data), dense_.rows().shape.dims};
  }

  Rows rows() const {
    const bool is_sparse = shape_.element == Element::sparse;
    return {reinterpret_cast<const std::byte*>(words_.data()), cells_.size(), shape_,
            is_sparse ? cells_.data() : nullptr};
  }

  double distance(Metric metric, size_t row, const Samples& other, size_t other_row) const {
    const Vector a = dense_.rows()[row];
    const Vector b = other.dense_.rows()[other_row];
    if (!is_of_bits(metric)) return reference_distance(metric, a, b);
    const double differing = reference_distance(Metric::l1, a, b);
    const double common = -reference_distance(Metric::inner_product, a, b);
    if (metric == Metric::subset)
      return common == -reference_distance(Metric::inner_product, a, a) ? 0 : 1;
    return metric == Metric::hamming ? differing : 1 - common / std::max(1.0, common + differing);
  }

 private:
  void add(std::span<const float> values, uint32_t spread) {
    const size_t first = words_.size();
    const size_t cell_words = shape_.row_bytes() / 4;
    cells_.push_back(first / cell_words);
    if (shape_.element == Element::bit) {
      words_.resize(first + cell_words);
      for (size_t i = 0; i < values.size(); ++i)
        words_[first + i / 32] |= static_cast<uint32_t>(values[i]) << (i % 32 ^ 7);
      return;
    }
    const bool is_sparse = shape_.element == Element::sparse;
    if (is_sparse) {
      words_.resize(first + 2);
      for (uint32_t i = 0; i < values.size(); ++i) {
        if (values[i] != 0) words_.push_back(i * spread);
      }
      words_[first] = static_cast<uint32_t>(words_.size() - first - 2);
    }
    for (const float value : values) {
      if (!is_sparse || value != 0) words_.push_back(as_uint(value));
    }
    words_.resize(round_up(words_.size(), cell_words));
  }

  Shape shape_;
  RowBuffer dense_;
  std::vector<uint32_t> words_;
  std::vector<size_t> cells_;
};

// An index of two segments, with free slots among the rows. A row's value is its number plus 2.
class Indexed {
 public:
  Indexed(Device& device, Metric metric, const Samples& samples)
      : samples_(samples),
        queue_(device),
        codec_(make_codec({codec_kind_for(metric, samples.rows().shape.element), metric,
                           Precision::float64, static_cast<uint32_t>(samples.rows().shape.dims)})),
        parts_(*codec_, 1, queue_, max_slots) {}

  // False if the device has no kernel.
  bool fill() {
    if (queue_.device().scans().limits(*codec_).most_slots == 0) return false;
    const Rows rows = samples_.rows();
    for (size_t row = 0; row < rows.count; ++row) {
      if (row == 0 || row == rows.count / 3) {
        ranges_.push_back({row == 0 ? 0 : round_up(ranges_[0].end() + 1, slot_group), 0});
        centres_.push_back(codec_->first_centre(rows[row]));
      }
      add(Rows::of(rows[row]), row);
      ranges_.back().count += row % 11 == 0 ? 1 : 0;
    }
    return true;
  }

  // Takes batch after batch, for three queries together. Each row that `keeps` names must come
  // once, under a valid bound. Returns the mean gap between a bound and the distance.
  double check(const Samples& queries, SlotMask mask = {}, Sieve sieve = {},
               const std::function<bool(size_t row, size_t slot)>& keeps = nullptr) const {
    std::array<std::vector<std::byte>, 3> bytes;
    std::vector<ScanRequest> requests;
    for (size_t i = 0; i < bytes.size(); ++i) {
      for (const Centre& centre : centres_)
        codec_->append_query(centre, queries.rows()[i], bytes[i]);
      requests.push_back({ranges_, bytes[i], 0, 4, mask, SIZE_MAX, sieve});
    }
    std::array<std::map<size_t, float>, 3> found;
    while (
        std::ranges::any_of(requests, [](const auto& one) { return one.from != no_candidate; })) {
      const std::vector<Batch> batches = parts_.scan(requests).batches;
      for (size_t i = 0; i < requests.size(); ++i) {
        for (const Candidate one : batches[i].candidates)
          REQUIRE(found[i].emplace(slot_of(one), bound_of(one)).second);
        requests[i].from = batches[i].limit;
        requests[i].wanted *= 8;
      }
    }
    double gaps = 0;
    for (size_t i = 0; i < found.size(); ++i) {
      for (size_t row = 0; row < slots_.size(); ++row) {
        const auto bound = found[i].extract(slots_[row]);
        REQUIRE(bound.empty() == (keeps && !keeps(row, slots_[row])));
        if (bound.empty() || bound.mapped() == -INFINITY) continue;
        const double gap = queries.distance(codec_->spec().metric, i, samples_, row) -
                           codec_->least_distance(bound.mapped());
        REQUIRE(gap >= 0);
        gaps += gap;
      }
      REQUIRE(found[i].empty());
    }
    for (size_t i = 0; i < bytes.size(); ++i) check_enclosures(requests[i], queries, i);
    return gaps / static_cast<double>(3 * slots_.size());
  }

 private:
  void check_enclosures(const ScanRequest& request, const Samples& queries, size_t query) const {
    size_t outside = 0;
    for (size_t range = 0, row = 0; range < ranges_.size(); ++range) {
      const Range slots = ranges_[range];
      const EncodedBuffer stored(codec_->row_size(), slots.count);
      std::vector<uint64_t> values(slots.count);
      parts_.read(slots, stored.space(), values);
      const std::unique_ptr<Enclosure> enclosure = codec_->begin_enclosure(request.query(range));
      const std::span<const Interval> found =
          enclosure->distances(stored.rows(), stored.rows().codes);
      for (; row < slots_.size() && slots_[row] < slots.end(); ++row) {
        const Interval& own = found[slots_[row] - slots.first];
        const double distance = queries.distance(codec_->spec().metric, query, samples_, row);
        outside += own.least <= distance && distance <= own.most ? 0 : 1;
      }
    }
    REQUIRE(outside == 0);
  }

  void add(const Rows& row, size_t number) {
    const EncodedBuffer stored(codec_->row_size(), codec_->slots_for(row));
    codec_->encode_rows(centres_.back(), row, stored.space());
    REQUIRE(codec_->describes(centres_.back(), stored.rows(), row));
    const Range own{slots_.emplace_back(ranges_.back().end()), stored.rows().count};
    std::vector<uint32_t> slots(own.count);
    std::iota(slots.begin(), slots.end(), static_cast<uint32_t>(own.first));
    std::vector<uint64_t> values(own.count, no_value);
    values[0] = number + 2;
    parts_.grow(round_up(own.end() + 1, 4 * slot_group));
    parts_.write(slots, stored.rows(), values);
    const EncodedBuffer again(codec_->row_size(), own.count);
    parts_.read(own, again.space(), values);
    REQUIRE(again.rows() == stored.rows());
    ranges_.back().count += own.count;
  }

  const Samples& samples_;
  DeviceQueue queue_;
  std::unique_ptr<const Codec> codec_;
  IndexParts parts_;
  std::vector<Range> ranges_;
  std::vector<Centre> centres_;
  std::vector<size_t> slots_;
};

struct Case {
  Element element;
  Metric metric;
  double loosest;  // mean gap, in 300 dimensions
};
constexpr std::array<Case, 7> cases{{{Element::float32, Metric::l1, 4},
                                     {Element::bit, Metric::hamming, 0},
                                     {Element::bit, Metric::jaccard, 1e-6},
                                     {Element::sparse, Metric::l2, 1.2},
                                     {Element::sparse, Metric::cosine, 0.15},
                                     {Element::sparse, Metric::inner_product, 14},
                                     {Element::sparse, Metric::l1, 1}}};

// What pgvector may compute: one sum, in float32.
double float32_distance(Metric metric, std::span<const float> a, std::span<const float> b) {
  float sum = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const float apart = std::abs(a[i] - b[i]);
    sum += metric == Metric::inner_product ? -a[i] * b[i]
           : metric == Metric::l1          ? apart
                                           : apart * apart;
  }
  return metric == Metric::l2 ? std::sqrt(double{sum}) : sum;
}

// Fills the job's rows in two parts, and compares a step that starts and ends anywhere.
void check_pairs(Device& device, Metric metric, const Samples& queries, const Samples& rows) {
  const Rows all = rows.rows();
  if (!device.joins().takes(all.shape.element)) return;
  Job job(device.joins(),
          {Output::pairs, metric, all.shape, queries.rows().all_cells(), all.all_cells()}, [] {});
  job.fill({Side::queries, 0, {queries.rows()}});
  job.fill({Side::candidates, 0, {all.slice({9, 50})}});
  job.fill({Side::candidates, 0, {all.slice({0, 37})}});
  job.fill({Side::candidates, 37, {all.slice({37, all.count - 37})}});
  const Range some_queries{3, queries.rows().count - 4};
  const Range some_rows{21, all.count - 26};
  // Each cutoff is a pair's own distance, which must count as within it.
  std::vector<double> cutoffs(some_queries.count);
  const auto own = [&](size_t query, size_t row) {
    return metric == Metric::subset ? queries.distance(metric, query, rows, row)
                                    : job_distance(metric, queries.rows()[query], all[row]);
  };
  for (size_t i = 0; i < cutoffs.size() && metric != Metric::subset; ++i) {
    cutoffs[i] = own(3 + i, 30 + i % 9);
    const double expected = queries.distance(metric, 3 + i, rows, 30 + i % 9);
    REQUIRE(std::abs(cutoffs[i] - expected) <=
            1e-9 * std::max(std::abs(expected), std::abs(own(3 + i, 0)) + 1));
  }
  std::map<std::pair<size_t, size_t>, double> expected;
  for (size_t i = 0; i < some_queries.count; ++i) {
    for (size_t j = 0; j < some_rows.count; ++j) {
      if (const double distance = own(3 + i, 21 + j); distance <= cutoffs[i])
        expected[{i, j}] = distance;
    }
  }
  std::map<std::pair<size_t, size_t>, double> found;
  const StepResult result = job.run({some_queries, some_rows, 0, cutoffs});
  for (const Match& match : result.matches) found[{match.query, match.row}] = match.distance;
  REQUIRE(!expected.empty());
  REQUIRE((found == expected && found.size() == result.matches.size()));
}

}  // namespace

TEST_CASE("bounds of the other codecs are valid and close, on every device", "[device]") {
  on_every_device([](Device& device) {
    for (const auto [element, metric, loosest] : cases) {
      CAPTURE(element, metric);
      const Samples rows(element, 300, 400, 1);
      const Samples queries(element, 300, 3, 2);
      Indexed index(device, metric, rows);
      if (!index.fill()) continue;
      CHECK(index.check(queries) <= loosest);
      const std::vector<uint32_t> words(20, 0xfff0f0f0);
      const SlotMask mask{words};
      index.check(queries, mask, {},
                  [&](size_t /*row*/, size_t slot) { return !mask.leaves_out(slot); });
      SieveMaker maker;
      maker.add(sieve_ranges, 0, std::array<uint64_t, 2>{6, 32});
      index.check(queries, {}, maker.sieve(),
                  [](size_t row, size_t /*slot*/) { return row >= 4 && row <= 30; });
    }
  });
}

TEST_CASE("bounds of the other codecs hold on extreme values", "[device]") {
  on_every_device([](Device& device) {
    for (const auto [element, metric, loosest] : cases) {
      for (const Kind kind : all_kinds) {
        CAPTURE(element, metric, kind);
        const uint32_t spread = element == Element::sparse ? 1U << 13 : 1;  // so that keys collide
        const Samples rows(element, 131, 70, 1, kind, spread);
        Indexed index(device, metric, rows);
        if (index.fill()) index.check(Samples(element, 131, 3, 2, kind, spread));
      }
    }
  });
}

TEST_CASE("bounds of the other codecs allow for sums whose every addition rounds one way") {
  const Precision precision = GENERATE(Precision::float32, Precision::float64);
  // After the first elements, each term of a sum is about half a unit in its last place.
  constexpr float half_unit = 0x1p-24F;
  const std::array<std::pair<float, float>, 7> heads_and_tails{
      {{0, 0},
       {1, 1},
       {1.F / 32, 0.99F * half_unit},
       {1.F / 32, 1.01F * half_unit},
       {1, 1.01F * half_unit},
       {1.F / 4, std::sqrt(1.98F * half_unit)},
       {1.F / 4, std::sqrt(2.02F * half_unit)}}};
  for (const auto [element, metric, loosest] : cases) {
    if (element == Element::bit || metric == Metric::cosine) continue;
    RowBuffer given({Element::float32, max_dims}, heads_and_tails.size());
    for (const auto& [head, tail] : heads_and_tails) {
      auto* values = reinterpret_cast<float*>(given.extend(1));
      std::fill_n(std::fill_n(values, 32, head), max_dims - 32, tail);
    }
    const Samples samples(element, std::move(given));
    const Rows rows = samples.rows();
    const auto codec = make_codec({codec_kind_for(metric, element), metric, precision, max_dims});
    const Centre centre = codec->first_centre(rows[0]);
    for (size_t pair = 0; pair < rows.count * rows.count; ++pair) {
      const size_t row = pair / rows.count;
      const size_t query = pair % rows.count;
      CAPTURE(element, metric, precision, row, query);
      // A free slot follows, since a sparse row that may go on past the end gets no bound.
      const EncodedBuffer stored(codec->row_size(), codec->slots_for(Rows::of(rows[row])) + 1);
      codec->mark_free(stored.space(), stored.rows().count);
      codec->encode_rows(centre, Rows::of(rows[row]), stored.space());
      std::vector<std::byte> bytes;
      codec->append_query(centre, rows[query], bytes);
      const double value =
          precision == Precision::float32
              ? float32_distance(metric, samples.values(row), samples.values(query))
              : samples.distance(metric, row, samples, query);
      const Interval bounds =
          codec->begin_enclosure(bytes)->distances(stored.rows(), stored.rows().codes)[0];
      REQUIRE((!bounds.may_be_nan && bounds.least <= value && value <= bounds.most));
    }
  }
}

TEST_CASE("a sparse row's bound covers the threads' stretches") {
  CpuDevice device(3);
  const Samples rows(Element::sparse, 9000, 330, 1);
  Indexed index(device, Metric::l1, rows);
  REQUIRE(index.fill());
  CHECK(index.check(Samples(Element::sparse, 9000, 3, 2)) < 30);
}

TEST_CASE("joins of bit strings and sparse vectors find every pair, on every device", "[device]") {
  on_every_device([](Device& device) {
    for (const size_t bits : {7, 64, 130, 2100}) {
      const Samples rows(Element::bit, bits, 600, 1);
      const Samples queries(Element::bit, bits, bits < 999 ? 210 : 30, 1);
      for (const Metric metric : {Metric::hamming, Metric::jaccard, Metric::subset}) {
        CAPTURE(bits, metric);
        check_pairs(device, metric, queries, rows);
      }
    }
    for (const Kind kind : all_kinds) {
      const Samples rows(Element::sparse, 90, 110, 1, kind, 100'000);
      const Samples queries(Element::sparse, 90, kind == Kind::gaussian ? 400 : 60, 2, kind,
                            100'000);
      for (const Metric metric : all_metrics) {
        CAPTURE(kind, metric);
        check_pairs(device, metric, queries, rows);
      }
    }
  });
}

TEST_CASE("every instruction set serves the other codecs") {
  CpuDevice device(1);
  on_every_target([&] {
    for (const auto [element, metric, loosest] : cases) {
      for (const size_t dims : {64, 300, 1024, 16'000}) {
        if (dims != 300 && element != Element::bit) continue;
        CAPTURE(element, metric, dims);
        const Samples rows(element, dims, 70, 1);
        const Samples queries(element, dims, 40 - dims / 500, 1);
        Indexed index(device, metric, rows);
        CHECK((index.fill() && index.check(queries) <= loosest));
        if (!is_dense(element)) check_pairs(device, metric, queries, rows);
      }
    }
    check_pairs(device, Metric::subset, Samples(Element::bit, 70, 50, 1),
                Samples(Element::bit, 70, 600, 1));
  });
}

}  // namespace pgexact::test
