// Short codes rule out only rows that the int8 codes would, and follow their index's changes.
#include <cstring>

#include "batch_checks.h"
#include "codec/int8/int8_codec.h"
#include "codec/short/fit.h"
#include "device/cpu/cpu_device.h"
#include "device/short/short_coded_part.h"

namespace pgexact::test {
namespace {

constexpr size_t block_rows = ShortLayout::block_rows;
constexpr std::array<ShortLayout, 4> layouts{
    {{{32, 0, 0}}, {{16, 16, 32}}, {{32, 0, 32}}, {{32, 32, 0}}}};

// Rows with both codes. The centre and the axes come from other rows, as they may after drift.
struct CodedRows {
  CodedRows(Metric metric, const Rows& given, const Rows& sample, const ShortLayout& layout)
      : codec(int8_codec(metric, given.shape.dims)),
        centre(centre_for(metric, sample)),
        rows(encoded(*codec, centre, given)),
        coder(principal_axes(encoded(*codec, centre, sample).rows(), layout.coded_dims(), pool),
              layout),
        blocks(given.count / block_rows),
        codes(blocks.size() * layout.block_bytes()) {
    for (size_t slot = 3; slot < given.count; slot += 29) {
      codec->mark_free(rows.space().from(slot), 1);
    }
    coder.encode(rows.rows(), codes.data(), blocks.data());
  }

  // What a GPU's kernels compute for the candidate's slot, with the candidate as the limit.
  bool survives_limit(const BoundCoefficients& coefficients, const ShortQuery& query,
                      Candidate candidate) const {
    const size_t lane = slot_of(candidate) % block_rows;
    const ShortBlock block = blocks[slot_of(candidate) / block_rows];
    const std::byte* from = &codes[slot_of(candidate) / block_rows * coder.layout().block_bytes()];
    ShortRows own{};
    std::memcpy(&own, std::exchange(from, from + sizeof own), sizeof own);
    float estimate = query.shift;
    const int8_t* query_code = query.codes.data();
    for (size_t s = 0; s < ShortLayout::sections; ++s) {
      const size_t bits = ShortLayout::bits.at(s);
      int product = 0;
      for (size_t dim = 0; dim < coder.layout().dims.at(s); from += ShortLayout::line_bytes) {
        for (size_t i = 0; i < 32 / bits; ++i, ++dim) {
          const int byte = std::to_integer<int>(from[4 * lane + i % 4]);
          product += (byte >> i / 4 * bits & ((1 << bits) - 1)) * *query_code++;
        }
      }
      estimate += query.scales[s] * static_cast<float>(product);
    }
    const ShortRow row =
        short_row(block, own.lengths.at(lane), own.offsets.at(lane), own.errors.at(lane));
    return survives(coefficients, block,
                    short_gaps(coefficients, query, row, estimate, false).least, candidate);
  }

  // How many rows the short codes rule out, each with its own int8 bound as the limit.
  size_t ruled_out_wrongly(const Vector& vector) const {
    std::vector<std::byte> bytes;
    codec->append_query(centre, vector, bytes);
    const Range all{0, rows.rows().count};
    const ScanRequest request{{&all, 1}, bytes, 0, 1};
    const Int8Query query(request, 0, vector.shape.dims);
    const ShortQuery short_query = coder.encode_query(query.codes);
    size_t missing = 0;
    for (const Candidate candidate : int8_candidates(*codec, rows.rows(), request)) {
      if (!survives_limit(query.coefficients, short_query, candidate)) ++missing;
    }
    return missing;
  }

  // The same on a device, with some blocks stale.
  std::pair<std::unique_ptr<IndexPart>, std::unique_ptr<ShortStore>> on(Device& device) const {
    std::unique_ptr<IndexPart> part = device.scans().make_part(*codec, 0);
    part->grow(rows.rows().count);
    part->write(numbers({0, rows.rows().count}), rows.rows());
    std::unique_ptr<ShortStore> store = part->make_short_store(coder);
    store->grow(blocks.size());
    const size_t bytes = blocks.size() * coder.layout().block_bytes();
    store->write(numbers({0, blocks.size()}), blocks, {codes.data(), bytes});
    for (uint32_t block = 5; block < blocks.size(); block += 97) {
      store->write({&block, 1}, std::array{ShortBlock{{}, -1, 0}}, {});
    }
    return {std::move(part), std::move(store)};
  }

  ThreadPool pool{1};
  std::unique_ptr<const Codec> codec;
  Centre centre;
  EncodedBuffer rows;
  ShortCoder coder;
  std::vector<ShortBlock> blocks;
  Array<std::byte> codes;
};

class Part {
 public:
  static constexpr size_t dims = 256;
  static constexpr size_t first_rows = 20'480;

  Part(Device& device, const RowBuffer& rows)
      : Part(device, device.scans().make_part(codec(), 0).release()) {
    grow(first_rows);
    write(0, rows);
  }

  void grow(size_t slots) {
    part_.grow(slots);
    all_.count = slots;
  }

  void write(uint32_t first, const RowBuffer& rows) {
    part_.write(numbers({first, rows.size()}), encoded(codec(), centre_, rows.rows()).rows());
  }

  // `meanwhile` comes between the step and its slower work.
  bool step(const std::function<void()>& meanwhile = [] {}) {
    const std::function<void()> work = part_.improve();
    meanwhile();
    if (work) work();
    return work != nullptr;
  }

  void improve() {
    while (step()) {
    }
  }

  size_t short_code_bytes() const { return part_.short_code_bytes(); }

  // Lets every step go on for as long as it likes. Returns how many slices they did on the way.
  size_t improve_in_slices() {
    size_t slices = 0;
    while (const std::function<void()> work = part_.improve([&] { return ++slices > 0; })) work();
    return slices;
  }

  std::function<void()> next_work() { return part_.improve(); }

  // One pass, with a request for each number of candidates.
  std::vector<ShortCodeCounts> search_merged(const Vector& query, const std::vector<size_t>& wanted,
                                             Turn* turn = Turn::endless()) {
    std::vector<std::byte> bytes;
    codec().append_query(centre_, query, bytes);
    std::vector<ScanRequest> requests(wanted.size(),
                                      {{&all_, 1}, bytes, 0, 0, {}, SIZE_MAX, {}, turn});
    for (size_t i = 0; i < wanted.size(); ++i) requests[i].wanted = wanted[i];
    std::vector<ShortCodeCounts> counts;
    for (const Batch& batch : part_.scan(requests)) {
      requests[counts.size()].turn = Turn::endless();
      check_batch(batch, plain_, requests[counts.size()]);
      counts.push_back(batch.short_codes);
    }
    return counts;
  }

  ShortCodeCounts search(const Vector& query, size_t wanted = 10) {
    return search_merged(query, {wanted}).at(0);
  }

 private:
  static const Codec& codec() {
    static const std::unique_ptr<const Codec> shared = int8_codec(Metric::l2, dims);
    return *shared;
  }

  Part(Device& device, IndexPart* plain)
      : plain_(*plain),
        part_(device, std::unique_ptr<IndexPart>(plain), codec().row_size(), {0, 10}) {}

  Centre centre_{Metric::l2, std::vector<double>(dims)};
  IndexPart& plain_;
  ShortCodedPart part_;
  Range all_;
};

const RowBuffer& usual_rows() {
  static const RowBuffer rows = structured_rows(Part::first_rows, Part::dims, 0, 1);
  return rows;
}

}  // namespace

TEST_CASE("a GPU's short codes rule out no row at its own int8 bound") {
  unsigned seed = 0;
  for (const Metric metric : coded_metrics) {
    for (const Kind kind : all_kinds) {
      for (const Kind other : all_kinds) {
        const Shape shape{Element::float32, ++seed % 3 == 0 ? size_t{64} : size_t{75}};
        CAPTURE(metric, kind, other, seed);
        const RowBuffer rows = make_rows(kind, shape, 64, seed);
        const RowBuffer others = make_rows(other, shape, 40, seed + 1);
        const CodedRows coded(metric, rows.rows(), others.rows(), layouts.at(seed / 3 % 4));
        for (size_t q = 0; q < 4; ++q) {
          REQUIRE(coded.ruled_out_wrongly(rows.rows()[q]) == 0);
          REQUIRE(coded.ruled_out_wrongly(others.rows()[q]) == 0);
        }
      }
    }
  }
}

TEST_CASE("short codes hold for rows that they fit closely, up to the widest") {
  for (const size_t dims : {least_short_dims, size_t{769}, most_short_dims}) {
    const RowBuffer rows = structured_rows(48, dims, 0, 1);
    for (const Metric metric : coded_metrics) {
      CAPTURE(metric, dims);
      const CodedRows coded(metric, rows.rows(), rows.rows(), layouts[1]);
      for (size_t q = 0; q < 8; ++q) REQUIRE(coded.ruled_out_wrongly(rows.rows()[q]) == 0);
    }
  }
}

TEST_CASE("a query's margin covers its rounding, against the row's codes that suffer most") {
  constexpr size_t dims = 64;
  const RowBuffer rows = make_rows(Kind::gaussian, {Element::float32, dims}, 48, 1);
  const CodedRows coded(Metric::l2, rows.rows(), rows.rows(), layouts[1]);
  const QueryCoding coding = coded.coder.query_coding();
  const auto* rotated = static_cast<const float*>(rows.rows()[0].data);
  std::array<int8_t, dims> codes{};
  const ShortWeights weights =
      code_query(OneThread(), coding, rotated, dot_product(rotated, rotated, dims), codes.data());
  // Those codes are as long as the reach, and point the way that the rounding erred.
  double lost = 0;
  for (size_t s = 0, dim = 0; s < ShortLayout::sections; ++s) {
    double squares = 0;
    for (const size_t end = dim + coding.layout.dims.at(s); dim < end; ++dim)
      squares += std::pow(
          double{rotated[dim]} * coding.steps[dim] - double{weights.scales[s]} * codes.at(dim), 2);
    lost += std::sqrt(squares) * coding.reaches.at(s);
  }
  REQUIRE(weights.margin > lost);
}

TEST_CASE("every GPU's short codes give the batches of its int8 codes", "[device]") {
  const std::array<Range, 3> ranges{{{0, 1100}, {1152, 70}, {1280, 11'500}}};
  const std::vector<uint32_t> mask(100, 0x9249'F00FU);
  for (unsigned seed = 0; seed < all_kinds.size() + 6; ++seed) {
    const Metric metric = coded_metrics.at(seed % 3);
    const size_t dims = seed % 2 == 0 ? 64 : 75;
    const bool structured = seed >= all_kinds.size();
    CAPTURE(seed);
    const RowBuffer rows =
        structured ? structured_rows(12'800, dims, 0, seed)
                   : make_rows(all_kinds.at(seed), {Element::float32, dims}, 12'800, seed);
    const CodedRows coded(metric, rows.rows(), rows.rows().slice({0, 300}),
                          layouts.at(1 + seed / 3 % 3));
    std::vector<std::vector<std::byte>> queries(std::array<size_t, 5>{1, 19, 3, 2, 7}.at(seed % 5));
    for (size_t i = 0; i < queries.size() * ranges.size(); ++i) {
      coded.codec->append_query(coded.centre, rows.rows()[i * 200], queries[i / ranges.size()]);
    }
    on_every_device([&](Device& device) {
      if (device.kind() == "cpu") return;  // see cells_test.cc
      const auto [part, store] = coded.on(device);
      std::vector<ScanRequest> requests;
      for (const std::vector<std::byte>& query : queries) {
        const size_t i = requests.size();
        requests.push_back({ranges, query, 0, 1 + 5 * i, i % 2 == 0 ? SlotMask{mask} : SlotMask{}});
      }
      // CUDA takes fewer queries at once than the others.
      if (!store->suits(requests)) requests.resize(12);
      REQUIRE(store->suits(requests));
      for (int pass = 0; pass < 2; ++pass) {
        const ShortBatches batches = store->scan(requests);
        if (structured) REQUIRE(std::ranges::all_of(batches, &std::optional<Batch>::has_value));
        for (size_t i = 0; i < requests.size(); ++i) {
          if (!batches.at(i)) continue;
          check_batch(*batches[i], *part, requests[i]);
          requests[i].from = batches[i]->limit;
        }
      }
    });
  }
}

TEST_CASE("short codes let few structured rows through, in a third of their memory", "[device]") {
  on_every_device([](Device& device) {
    Part part(device, usual_rows());
    part.improve();
    REQUIRE(part.search(usual_rows().rows()[5]).share() < 0.05);
    REQUIRE(part.short_code_bytes() < Part::first_rows * Part::dims / 3);
  });
}

TEST_CASE("rows that are written while short codes are made, or after, are found", "[device]") {
  on_every_device([](Device& device) {
    Part part(device, usual_rows());
    std::vector<RowBuffer> written;
    const auto write = [&](uint32_t slot) {
      part.write(slot, written.emplace_back(structured_rows(1, Part::dims, 0, 2 + slot)));
    };
    while (part.step([&] { write(written.size() * 6007 % Part::first_rows); }) &&
           part.short_code_bytes() == 0) {
    }
    part.improve();
    write(77);
    part.grow(Part::first_rows + 4 * slot_group);
    write(Part::first_rows + slot_group);
    for (const RowBuffer& row : written) REQUIRE(part.search(row.rows()[0], 1).screened > 0);
  });
}

TEST_CASE("short codes are fitted again when the rows drift") {
  CpuDevice device(2);
  Part part(device, usual_rows());
  part.improve();
  const RowBuffer drifted = structured_rows(Part::first_rows, Part::dims, 128, 2);
  part.write(0, drifted);
  REQUIRE(part.search(drifted.rows()[0]).screened == 0);
  part.improve();
  REQUIRE(part.search(drifted.rows()[0]).share() < 0.05);
}

TEST_CASE("only a part that has no short codes keeps the device while it makes them") {
  CpuDevice device(2);
  Part part(device, usual_rows());
  REQUIRE(part.improve_in_slices() > 0);
  REQUIRE(part.search(usual_rows().rows()[5]).share() < 0.05);
  const RowBuffer drifted = structured_rows(Part::first_rows, Part::dims, 128, 2);
  part.write(0, drifted);
  REQUIRE(part.improve_in_slices() == 0);
  REQUIRE(part.search(drifted.rows()[0]).share() < 0.05);
}

TEST_CASE("the old short codes serve until those of a new fit are complete") {
  CpuDevice device(2);
  Part part(device, usual_rows());
  part.improve();
  const size_t used = device.memory().used();
  const RowBuffer drifted = structured_rows(Part::first_rows / 2, Part::dims, 128, 2);
  part.write(0, drifted);
  // No other step takes as much memory.
  const auto is_fitting = [&] {
    return device.memory().used() >= used + short_fit_bytes(Part::dims);
  };
  const bool fails = GENERATE(false, true);
  for (bool fitting = false; !fitting;) {
    const std::function<void()> work = part.next_work();
    REQUIRE(work);
    fitting = is_fitting();
    if (!fitting || !fails) work();
  }
  const Vector usual = usual_rows().rows()[Part::first_rows - 1];
  for (bool goes_on = true; goes_on;) {
    goes_on = part.step();
    REQUIRE(part.short_code_bytes() > 0);
    REQUIRE(part.search(usual).screened > 0);
  }
  part.improve();  // which tries a failed fit again
  REQUIRE(part.search(drifted.rows()[0]).share() < 0.05);
}

TEST_CASE("a fit that finds no structure leaves the old short codes") {
  CpuDevice device(2);
  Part part(device, usual_rows());
  part.improve();
  part.write(0,
             make_rows(Kind::gaussian, {Element::float32, Part::dims}, Part::first_rows - 512, 1));
  part.improve();
  REQUIRE(part.short_code_bytes() > 0);
}

TEST_CASE("short codes that lacked memory come with no further write") {
  constexpr size_t limit = size_t{64} << 20;
  CpuDevice device(2, limit);
  Part part(device, usual_rows());
  const int steps_before = GENERATE(0, 1, 99);  // before the fit, after it, or once complete
  for (int i = 0; i < steps_before; ++i) part.step();
  Budget::Share job = device.memory().take(limit / 4 * 3);
  part.grow(Part::first_rows + slot_group);
  part.improve();
  REQUIRE(part.short_code_bytes() == 0);
  job = Budget::Share();
  part.improve();
  REQUIRE(part.search(usual_rows().rows()[5]).screened > 0);
}

TEST_CASE("a request for a large batch leaves short codes to those merged with it", "[device]") {
  on_every_device([](Device& device) {
    Part part(device, usual_rows());
    part.improve();
    const auto counts = part.search_merged(usual_rows().rows()[5], {10, 2000, 20});
    REQUIRE((counts[0].screened > 0 && counts[1].screened == 0 && counts[2].screened > 0));
  });
}

TEST_CASE("a pass over short codes goes on while they are replaced between its turns") {
  CpuDevice device(2);
  Part part(device, usual_rows());
  part.improve();
  part.write(0, structured_rows(Part::first_rows / 10, Part::dims, 128, 2));
  const size_t used = device.memory().used();
  const Vector query = usual_rows().rows()[Part::first_rows - 1];
  size_t most_used = 0;
  ShortTurns turns([&] {
    part.improve();
    most_used = std::max(most_used, device.memory().used());
  });
  REQUIRE(part.search_merged(query, {10}, &turns).at(0).screened > 0);
  REQUIRE(turns.yields >= 2);
  REQUIRE(most_used > used);  // by both sets of codes
}

TEST_CASE("more rows of the same kind are not fitted again") {
  CpuDevice device(2);
  Part part(device, usual_rows());
  part.improve();
  part.write(0, structured_rows(Part::first_rows / 2, Part::dims, 0, 2));
  while (part.step()) REQUIRE(part.short_code_bytes() > 0);
  REQUIRE(part.search(usual_rows().rows()[5]).share() < 0.05);
}

TEST_CASE("a run of queries from elsewhere seldom tries short codes", "[device]") {
  const RowBuffer foreign = structured_rows(40, Part::dims, 128, 3, 1000);
  on_every_device([&](Device& device) {
    Part part(device, usual_rows());
    part.improve();
    size_t tried = 0;
    for (size_t i = 0; i < foreign.size(); ++i) {
      tried += part.search(foreign.rows()[i]).screened > 0 ? 1 : 0;
    }
    REQUIRE(tried <= 6);
    for (size_t i = 0; i < 16; ++i) part.search(usual_rows().rows()[i]);
    REQUIRE(part.search(usual_rows().rows()[5]).screened > 0);
  });
}

TEST_CASE("rows with no structure get no short codes") {
  CpuDevice device(2);
  Part part(device, make_rows(Kind::gaussian, {Element::float32, Part::dims}, Part::first_rows, 1));
  part.improve();
  REQUIRE(part.short_code_bytes() == 0);
}

TEST_CASE("a device that is nearly full gets no short codes") {
  CpuDevice device(2, Part::first_rows * Part::dims * 3 / 2);
  Part part(device, usual_rows());
  part.improve();
  REQUIRE(part.short_code_bytes() == 0);
}

TEST_CASE("a large batch is made from the int8 codes alone") {
  CpuDevice device(2);
  Part part(device, usual_rows());
  part.improve();
  REQUIRE(part.search(usual_rows().rows()[5], 2000).screened == 0);
}

}  // namespace pgexact::test
