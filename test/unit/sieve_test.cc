// Sieves on every SIMD target and every device, against a plain reading of their steps.
#include <numeric>
#include <random>

#include "device/gpu/value_sample.h"
#include "device/short/short_coded_part.h"
#include "format/pages.h"
#include "support.h"

namespace pgexact::test {
namespace {

constexpr size_t value_columns = 3;
using Values = std::array<uint64_t, value_columns>;

Values values_for(size_t slot) {
  return {2 + slot * 7919 % 1000, slot * 0x9e3779b97f4a7c15 | 2,
          value_of({0, static_cast<uint16_t>(slot / 50), static_cast<uint16_t>(1 + slot % 50)})};
}

struct Example {
  SieveMaker made;
  std::function<bool(const Values&)> keeps;
};

std::vector<Example> examples() {
  std::vector<Example> all;
  const auto add = [&](std::function<bool(const Values&)> keeps) -> SieveMaker& {
    return all.emplace_back(Example{{}, std::move(keeps)}).made;
  };
  add([](const Values&) { return true; });
  add([](const Values&) { return false; }).add(sieve_ranges, 0, std::array<uint64_t, 2>{9, 8});
  for (const uint64_t most : {2U, 30U, 600U}) {
    add([=](const Values& row) {
      return row[0] <= most;
    }).add(sieve_ranges, 0, std::array<uint64_t, 2>{2, most});
  }
  add([](const Values& row) {
    return row[1] >> 63 != 0;
  }).add(sieve_ranges, 1, std::array<uint64_t, 2>{uint64_t{1} << 63, UINT64_MAX});
  add([](const Values& row) {
    return row[0] == 5 || row[0] == 77 || row[0] == 900;
  }).add_set(0, std::array<uint64_t, 3>{5, 77, 900});

  SieveMaker& nested = add([](const Values& row) {
    return ((row[0] < 100 && (row[1] & 0x32) == 0x32) || row[0] == 500 || row[0] > 990) &&
           (row[1] & 0x100) != 0;
  });
  nested.add(sieve_ranges, 0, std::array<uint64_t, 2>{2, 99});
  nested.add(sieve_bits, 1, std::array<uint64_t, 1>{0x32});
  nested.add(sieve_both);
  nested.add(sieve_ranges, 0, std::array<uint64_t, 4>{500, 500, 991, UINT64_MAX});
  nested.add(sieve_either);
  nested.add(sieve_bits, 1, std::array<uint64_t, 1>{0x102});

  RowList listed(126, 7);
  listed.add({0, 3, 0});
  for (uint16_t block = 0; block < 127; block += 2) listed.add({0, block, 7});
  add([](const Values& row) {
    return row[2] >> 16 == 3 || ((row[2] & 0x1ffff) == 7 && row[2] >> 16 < 127);
  }).add(sieve_rows, 2, listed.words());
  return all;
}

}  // namespace

TEST_CASE("a sieve keeps the slots that its steps say, on every target") {
  constexpr size_t count = 1000;
  std::vector<uint64_t> values(value_columns * count);
  for (size_t i = 0; i < values.size(); ++i) values[i] = values_for(i % count).at(i / count);
  on_every_target([&] {
    for (const Example& example : examples()) {
      REQUIRE(example.made.sieve().is_valid(value_columns));
      for (size_t first = 0; first < count; first += 64) {
        const size_t taken = std::min<size_t>(64, count - first);
        uint64_t expected = 0;
        for (size_t i = 0; i < taken; ++i)
          expected |= uint64_t{example.keeps(values_for(first + i))} << i;
        REQUIRE(simd::sift(example.made.sieve(), {&values[first], count, taken}) == expected);
      }
      // Fewer than 64 slots go through the formulas that GPUs run. The steps' words move, too.
      SieveMaker joined;
      joined.add(sieve_ranges, 0, std::array<uint64_t, 2>{0, UINT64_MAX});
      joined.append(example.made);
      size_t wrong = 0;
      for (size_t i = 0; i < count; ++i)
        wrong += (simd::sift(joined.sieve(), {&values[i], count, 1}) != 0) !=
                         example.keeps(values_for(i))
                     ? 1
                     : 0;
      REQUIRE(wrong == 0);
    }
  });
}

TEST_CASE("a set or a list that is too large for its words still keeps all its members") {
  std::vector<uint64_t> members(64);
  std::mt19937_64 random(1);
  RowList rows(UINT32_MAX - 1, 291);
  for (uint64_t& member : members)
    rows.add(tid_in(member = (random() >> 33 << 16) + 1 + random() % 291));
  SieveMaker made;
  made.add(sieve_rows, 0, rows.words());
  std::vector<uint64_t> many = members;
  std::generate_n(std::back_inserter(many), 10 * max_set_words, random);
  made.add_set(0, many);
  REQUIRE(made.words.size() <= max_sieve_words);
  REQUIRE(simd::sift(made.sieve(), {members.data(), 0, members.size()}) == UINT64_MAX);
}

TEST_CASE("a sieve that would read out of bounds is invalid") {
  const std::array<uint64_t, 5> words{};
  for (const SieveStep step : std::initializer_list<SieveStep>{{sieve_ranges, 3, 0, 2},
                                                               {sieve_ranges, 0, 4, 2},
                                                               {sieve_ranges, 0, 0, 3},
                                                               {sieve_set, 0, 0, 3},
                                                               {sieve_set, 0, 0, 0},
                                                               {sieve_rows, 0, 0, 1},
                                                               {sieve_rows, 0, 0, 4},
                                                               {sieve_bits, 0, UINT32_MAX, 1},
                                                               {sieve_either, 0, 0, 0},
                                                               {99, 0, 0, 0}}) {
    REQUIRE_FALSE(Sieve{{&step, 1}, words}.is_valid(value_columns));
  }
}

TEST_CASE("merged requests keep their own sieves, with short codes and without", "[device]") {
  constexpr size_t dims = 256;
  constexpr size_t count = 20'400;
  const RowBuffer rows = structured_rows(count, dims, 0, 1);
  const std::unique_ptr<const Codec> codec = int8_codec(Metric::l2, dims);
  const Centre centre{Metric::l2, std::vector<double>(dims)};
  std::vector<uint32_t> slots(count);
  std::iota(slots.begin(), slots.end(), 0);
  std::vector<uint64_t> values;
  for (const uint32_t slot : slots) std::ranges::copy(values_for(slot), std::back_inserter(values));
  const std::vector<Example> all = examples();
  std::vector<std::byte> query;
  codec->append_query(centre, rows.rows()[9], query);
  const Range range{0, count};
  const std::vector<uint32_t> mask(300, 0x0001'F00FU);

  on_every_device([&](Device& device) {
    ShortCodedPart part(device, device.scans().make_part(*codec, value_columns), codec->row_size(),
                        {0, 10});
    part.grow(slot_group);
    part.write_values(std::span(slots).first(100), std::span(values).first(100 * value_columns));
    part.grow(round_up(count, slot_group));
    part.write(slots, encoded(*codec, centre, rows.rows()).rows());
    part.write_values(std::span(slots).subspan(100),
                      std::span(values).subspan(100 * value_columns));
    std::vector<uint64_t> read(values.size());
    part.read_values(slots, read);
    REQUIRE(read == values);
    std::vector<Candidate> every =
        part.scan(std::array{ScanRequest{{&range, 1}, query, 0, count}}).at(0).candidates;
    std::ranges::sort(every);

    const auto check = [&](std::span<const Example> some) {
      std::vector<ScanRequest> requests;
      for (const Example& one : some) {
        requests.push_back({{&range, 1},
                            query,
                            0,
                            10,
                            requests.size() % 2 == 0 ? SlotMask{} : SlotMask{mask},
                            SIZE_MAX,
                            one.made.sieve()});
      }
      std::vector<Batch> batches = part.scan(requests);
      for (size_t i = 0; i < some.size(); ++i) {
        std::vector<Candidate> expected = every;
        std::erase_if(expected,
                      [&](Candidate one) { return !some[i].keeps(values_for(slot_of(one))); });
        REQUIRE(batches[i].kept == (some[i].made.steps.empty() ? 0 : expected.size()));
        std::erase_if(expected, [&](Candidate one) {
          return one >= batches[i].limit || requests[i].mask.leaves_out(slot_of(one));
        });
        std::ranges::sort(batches[i].candidates);
        REQUIRE(batches[i].candidates == expected);
        REQUIRE((expected.size() >= 10 || batches[i].limit == no_candidate));
      }
    };
    for (const bool has_short_codes : {false, true}) {
      REQUIRE((part.short_code_bytes() > 0) == has_short_codes);
      check(all);
      for (const Example& one : all) check({&one, 1});
      while (const std::function<void()> work = part.improve()) work();
    }
  });
}

TEST_CASE("a sample of a growing part's values tells what share a sieve keeps") {
  ValueSample sample(2);
  size_t written = 0;
  for (const size_t end : {12'800, 131'072, 131'200, 1'000'064}) {
    std::vector<uint32_t> slots(end - written);
    std::iota(slots.begin(), slots.end(), static_cast<uint32_t>(std::exchange(written, end)));
    std::vector<uint64_t> values;
    for (const uint32_t slot : slots) values.insert(values.end(), {1 + slot % 4, 1 + slot});
    sample.grow(end);
    sample.write(slots, values);
    for (const auto& [column, most] : {std::pair<size_t, uint64_t>{0, 1}, {1, end / 4}}) {
      SieveMaker quarter;
      quarter.add(sieve_ranges, column, std::array<uint64_t, 2>{1, most});
      REQUIRE(std::abs(sample.share_kept(quarter.sieve()) - 0.25) < (end < 99'999 ? 0.1 : 0.04));
    }
  }
}

TEST_CASE("a sieve that keeps few slots gets all of their candidates, in order", "[device]") {
  constexpr size_t dims = 100;
  constexpr size_t count = 160 * slot_group;
  constexpr uint64_t tenants = 200;
  const RowBuffer rows = make_rows(Kind::gaussian, {Element::float32, dims}, count, 1);
  const std::unique_ptr<const Codec> codec = int8_codec(Metric::l2, dims);
  const Centre centre{Metric::l2, std::vector<double>(dims)};
  std::vector<uint32_t> slots(count - 300);  // the last ones stay free
  std::iota(slots.begin(), slots.end(), 0);
  // Tenant 1 has no rows. Tenant 2 has a third of them, but none that a GPU's sample sees.
  ValueSample sample(1);
  sample.grow(count);
  std::vector<uint64_t> values;
  for (const uint32_t slot : slots) {
    const bool is_hidden = slot % 3 == 0 && !std::ranges::binary_search(sample.slots(), slot);
    values.push_back(is_hidden ? 2 : 3 + slot % tenants);
  }
  const std::array<Range, 2> ranges{{{0, 5000}, {5120, count - 5120}}};

  on_every_device([&](Device& device) {
    const std::unique_ptr<IndexPart> part = device.scans().make_part(*codec, 1);
    part->grow(count);
    part->write(slots, encoded(*codec, centre, rows.rows().slice({0, slots.size()})).rows());
    part->write_values(slots, values);
    for (const std::vector<uint64_t>& wanted :
         {std::vector<uint64_t>{7}, {1}, {2}, {9, 1, 202, 3, 9}, {4, 2}}) {
      CAPTURE(wanted);
      std::vector<std::vector<std::byte>> queries(wanted.size());
      std::vector<SieveMaker> sieves(wanted.size());
      std::vector<ScanRequest> requests;
      std::vector<std::vector<Candidate>> expected;
      for (size_t i = 0; i < wanted.size(); ++i) {
        // Each range has a query of its own, as if it had another centre.
        for (const size_t row : {i, i + 50})
          codec->append_query(centre, rows.rows()[row], queries[i]);
        requests.push_back({ranges, queries[i], 0, count});
        expected.push_back(part->scan(std::span(requests).last(1)).at(0).candidates);
        std::erase_if(expected[i],
                      [&](Candidate one) { return values[slot_of(one)] != wanted[i]; });
        std::ranges::sort(expected[i]);
        sieves[i].add(sieve_ranges, 0, std::array{wanted[i], wanted[i]});
        requests[i].sieve = sieves[i].sieve();
        requests[i].wanted = 3 + i;
      }
      std::vector<std::vector<Candidate>> found(wanted.size());
      for (int round = 0; round < 6; ++round) {
        std::vector<Batch> batches = part->scan(requests);
        for (size_t i = 0; i < wanted.size(); ++i) {
          std::vector<Candidate>& own = batches[i].candidates;
          REQUIRE((own.size() >= requests[i].wanted || batches[i].limit == no_candidate));
          REQUIRE((own.size() <= 2 * requests[i].wanted && batches[i].kept >= expected[i].size()));
          std::ranges::sort(own);
          found[i].insert(found[i].end(), own.begin(), own.end());
          requests[i].from = batches[i].limit;
          requests[i].wanted *= 5;
        }
      }
      REQUIRE(found == expected);
    }
  });
}

TEST_CASE("a filter column adds at most 10 bytes a row, or 14 to a short one") {
  for (size_t columns = 1; columns <= max_filter_columns; ++columns) {
    for (size_t dims = 1; dims <= max_dims; ++dims) {
      const format::Layout plain({16, dims}, 0);
      const format::Layout layout({16, dims}, columns);
      const double before =
          8192.0 * static_cast<double>(plain.pages) / static_cast<double>(plain.rows);
      const double after = 8192.0 * static_cast<double>(layout.run_pages * layout.pages + 1) /
                           static_cast<double>(layout.run_slots());
      if (after - before > (dims > 28 * columns ? 10 : 14) * static_cast<double>(columns) ||
          layout.run_slots() * columns * 8 > format::body_bytes) {
        FAIL_CHECK(dims << " dimensions, " << columns << " columns: " << after - before);
      }
    }
  }
}

}  // namespace pgexact::test
