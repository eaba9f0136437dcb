// Passes over documents' tokens, for maxsim.
#include <numeric>

#include "device/cpu/cpu_device.h"
#include "support.h"
#include "worker/index_parts.h"

namespace pgexact::test {
namespace {

// Two segments of documents of many lengths, with free slots among them. A document's first slot
// has its number plus 2 as its value.
class Documents {
 public:
  Documents(Device& device, Kind kind, size_t dims, size_t tokens)
      : queue_(device),
        codec_(make_codec(
            {CodecKind::tokens, Metric::maxsim, Precision::float64, static_cast<uint32_t>(dims)})),
        parts_(*codec_, 1, queue_, max_slots),
        tokens_(make_rows(kind, {Element::float32, dims}, tokens, 1)),
        ranges_{{{0, tokens / 3}, {round_up(tokens / 3 + 1, slot_group), tokens - tokens / 3}}} {
    parts_.grow(round_up(ranges_[1].end(), slot_group));
    for (size_t token = 0; const Range range : ranges_) {
      centres_.push_back(codec_->first_centre(tokens_.rows()[token]));
      for (size_t slot = range.first, turn = 0; slot < range.end(); ++turn) {
        constexpr std::array<size_t, 9> lengths{1, 5, 64, 3, 1, 33, 300, 2, 31};
        const size_t length = std::min(lengths.at(turn % lengths.size()), range.end() - slot);
        if (turn % 4 != 3) add(slot, tokens_.rows().slice({token, length}));
        slot += length;
        token += length;
      }
    }
  }

  // Takes batch after batch. Each document that `keeps` names must come once, under a valid bound.
  // Returns the largest gap between a bound and the distance.
  double check(const Rows& query, size_t wanted, SlotMask mask, Sieve sieve,
               const std::function<bool(size_t number, size_t slot)>& keeps) const {
    std::vector<std::byte> bytes;
    for (const Centre& centre : centres_) {
      for (size_t i = 0; i < query.count; ++i) codec_->append_query(centre, query[i], bytes);
    }
    std::vector<Candidate> found;
    for (ScanRequest request{ranges_, bytes, 0, wanted, mask, SIZE_MAX, sieve};
         request.from != no_candidate; request.wanted *= 8) {
      const std::vector<Batch> both = parts_.scan(std::array{request, request}).batches;
      REQUIRE(both.at(0).limit > request.from);
      found.insert(found.end(), both.at(1).candidates.begin(), both[1].candidates.end());
      request.from = both[1].limit;
    }
    std::ranges::sort(found, {}, slot_of);
    double widest = 0;
    auto next = found.begin();
    for (size_t number = 0; number < documents_.size(); ++number) {
      const auto& [slot, rows] = documents_[number];
      if (!keeps(number, slot)) continue;
      REQUIRE((next != found.end() && slot_of(*next) == slot));
      const double gap = negated_maxsim(query, rows) - codec_->least_distance(bound_of(*next++));
      REQUIRE(gap >= 0);
      widest = std::max(widest, gap);
    }
    REQUIRE(next == found.end());
    return widest;
  }

  double check(const Rows& query) const {
    return check(query, 4, {}, {}, [](size_t /*number*/, size_t /*slot*/) { return true; });
  }

 private:
  static double negated_maxsim(const Rows& query, const Rows& document) {
    double sum = 0;
    for (size_t i = 0; i < query.count; ++i) {
      double least = HUGE_VAL;
      for (size_t j = 0; j < document.count; ++j)
        least = std::min(least, reference_distance(Metric::inner_product, query[i], document[j]));
      sum += least;
    }
    return sum;
  }

  void add(size_t first, const Rows& document) {
    const EncodedBuffer stored = encoded(*codec_, centres_.back(), document);
    REQUIRE(codec_->describes(centres_.back(), stored.rows(), document));
    std::vector<uint32_t> slots(document.count);
    std::iota(slots.begin(), slots.end(), static_cast<uint32_t>(first));
    std::vector<uint64_t> values(document.count, no_value);
    values[0] = documents_.size() + 2;
    parts_.write(slots, stored.rows(), values);
    documents_.emplace_back(first, document);
  }

  DeviceQueue queue_;
  std::unique_ptr<const Codec> codec_;
  IndexParts parts_;
  RowBuffer tokens_;
  std::array<Range, 2> ranges_;
  std::vector<Centre> centres_;
  std::vector<std::pair<size_t, Rows>> documents_;
};

}  // namespace

TEST_CASE("a document's bound is under its negated maxsim, on every device", "[device]") {
  on_every_device([](Device& device) {
    for (const Kind kind : all_kinds) {
      const Documents documents(device, kind, 21, 1500);
      for (const size_t tokens : {1, 32, 37}) {
        CAPTURE(kind, tokens);
        documents.check(make_rows(kind, {Element::float32, 21}, tokens, 2).rows());
      }
    }
  });
}

TEST_CASE("a document's bound is close, also across the threads' stretches", "[device]") {
  on_every_device([](Device& device) {
    const RowBuffer query = make_rows(Kind::gaussian, {Element::float32, 1000}, 3, 2);
    // Each of the three products may err by some 1% of the lengths' product, which is 1,000.
    CHECK(Documents(device, Kind::gaussian, 1000, 7000).check(query.rows()) < 45);
  });
}

TEST_CASE("a mask or a sieve leaves a document out by its first slot alone", "[device]") {
  on_every_device([](Device& device) {
    const Documents documents(device, Kind::gaussian, 128, 3000);
    const RowBuffer query = make_rows(Kind::gaussian, {Element::float32, 128}, 9, 2);
    const std::vector<uint32_t> words(70, 0xfffff0f0);
    const SlotMask mask{words};
    SieveMaker maker;
    maker.add(sieve_ranges, 0, std::array<uint64_t, 2>{6, 32});
    documents.check(query.rows(), 1, mask, {},
                    [&](size_t /*number*/, size_t slot) { return !mask.leaves_out(slot); });
    documents.check(query.rows(), 1, {}, maker.sieve(),
                    [](size_t number, size_t /*slot*/) { return number >= 4 && number <= 30; });
  });
}

TEST_CASE("every instruction set bounds documents") {
  CpuDevice device(1);
  const RowBuffer query = make_rows(Kind::gaussian, {Element::float32, 67}, 35, 2);
  const Documents documents(device, Kind::gaussian, 67, 900);
  on_every_target([&] { CHECK(documents.check(query.rows()) < 35); });
}

}  // namespace pgexact::test
