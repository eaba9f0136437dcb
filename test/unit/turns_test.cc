// Every device cuts long passes into turns, and gives the same batches whatever runs in between.
#include <numeric>

#include "support.h"

namespace pgexact::test {
namespace {

// Rows of eight slots each if they are documents. Every slot has the value 2.
struct TurnedPart {
  TurnedPart(Device& device, CodecKind kind, size_t count, unsigned seed)
      : codec(make_codec({kind, kind == CodecKind::tokens ? Metric::maxsim : Metric::l2,
                          Precision::float64, 128})),
        rows(make_rows(Kind::gaussian, {Element::float32, 128}, count, seed)),
        centre(codec->first_centre(rows.rows()[0])),
        part(device.scans().make_part(*codec, 1)),
        all{0, count} {
    const EncodedBuffer stored(codec->row_size(), count);
    for (size_t first = 0; first < count; first += 8)
      codec->encode_rows(centre, rows.rows().slice({first, 8}), stored.space().from(first));
    std::vector<uint32_t> slots(count);
    std::iota(slots.begin(), slots.end(), 0);
    part->grow(count);
    part->write(slots, stored.rows());
    part->write_values(slots, std::vector<uint64_t>(count, 2));
  }

  // Each request's ten smallest candidates.
  std::vector<std::vector<Candidate>> scan(size_t queries, size_t tokens, Turn* turn,
                                           Sieve sieve = {}) const {
    std::vector<std::vector<std::byte>> bytes(queries);
    std::vector<ScanRequest> requests;
    for (size_t i = 0; i < queries * tokens; ++i)
      codec->append_query(centre, rows.rows()[i], bytes[i / tokens]);
    requests.reserve(queries);
    for (const auto& query : bytes)
      requests.push_back({{&all, 1}, query, 0, 10, {}, 10, sieve, turn});
    std::vector<std::vector<Candidate>> found;
    for (Batch& batch : part->scan(requests)) {
      std::ranges::sort(batch.candidates);
      found.emplace_back(std::move(batch.candidates)).resize(10);
    }
    return found;
  }

  std::unique_ptr<const Codec> codec;
  RowBuffer rows;
  Centre centre;
  std::unique_ptr<IndexPart> part;
  Range all;
};

}  // namespace

TEST_CASE("a query of many tokens takes turns with other passes, on every device", "[device]") {
  on_every_device([](Device& device) {
    const TurnedPart heavy(device, CodecKind::tokens, 4096, 1);
    const TurnedPart other(device, CodecKind::tokens, 8192, 2);
    ShortTurns turns([&] { other.scan(1, 1, Turn::endless()); });
    REQUIRE(heavy.scan(1, 200, &turns) == heavy.scan(1, 200, Turn::endless()));
    REQUIRE(turns.yields >= 5);
  });
}

TEST_CASE("a wide pass takes turns with other passes, on every device", "[device]") {
  SieveMaker keeps_all;
  keeps_all.add(sieve_ranges, 0, std::array<uint64_t, 2>{2, 2});
  on_every_device([&](Device& device) {
    const TurnedPart heavy(device, CodecKind::int8, 12'288, 1);
    const TurnedPart other(device, CodecKind::int8, 256, 2);
    for (const Sieve sieve : {Sieve{}, keeps_all.sieve()}) {
      ShortTurns turns([&] { other.scan(2, 1, Turn::endless(), keeps_all.sieve()); });
      REQUIRE(heavy.scan(40, 1, &turns, sieve) == heavy.scan(40, 1, Turn::endless(), sieve));
      REQUIRE(turns.yields >= 1);
    }
  });
}

TEST_CASE("a pass that is abandoned between turns leaves the device sound", "[device]") {
  on_every_device([](Device& device) {
    const TurnedPart heavy(device, CodecKind::tokens, 1024, 1);
    const auto expected = heavy.scan(1, 70, Turn::endless());
    const size_t used = device.memory().used();
    ShortTurns turns([] { throw std::domain_error("gone"); });
    REQUIRE_THROWS_AS(heavy.scan(1, 200, &turns), std::domain_error);
    REQUIRE(heavy.scan(1, 70, Turn::endless()) == expected);
    REQUIRE(device.memory().used() <= used);
  });
}

}  // namespace pgexact::test
