// The cpu device's short codes, in stages, cells and runs, give the batches of the int8 codes.
#include <deque>
#include <random>

#include "batch_checks.h"
#include "codec/cells/stage_kernel.h"
#include "codec/int8/int8_codec.h"
#include "codec/short/fit.h"
#include "device/cpu/cpu_device.h"
#include "device/short/cell_codes.h"
#include "device/short/short_coded_part.h"

namespace pgexact::test {
namespace {

std::vector<Section> stage_layout(size_t number) {
  const std::array<std::vector<Section>, 4> all{
      {{{32, 4}}, {{64, 4}, {64, 2}}, {{32, 4}, {64, 2}}, {{64, 4}, {32, 4}}}};
  return all.at(number);
}

std::shared_ptr<const StageCoder> stage_coder(const EncodedRows& sample,
                                              std::span<const Section> stages) {
  ThreadPool pool(1);
  size_t dims = 0;
  for (const Section& stage : stages) dims += stage.dims;
  return std::make_shared<StageCoder>(principal_axes(sample, dims, pool), stages);
}

// Rows in the order of their slots, with short codes whose centre and axes come from other rows.
class StagedRows {
 public:
  StagedRows(Metric metric, const Rows& given, const Rows& sample, std::span<const Section> stages)
      : codec_(int8_codec(metric, given.shape.dims)),
        centre_(centre_for(metric, sample)),
        rows_(encoded(*codec_, centre_, given)),
        coder_(stage_coder(encoded(*codec_, centre_, sample).rows(), stages)),
        codes_(stages, given.count / block_lanes) {
    encode();
  }

  // Changes each row's header, as a damaged page might.
  void damage(const std::function<void(RowCoefficients&)>& change) {
    auto* headers = reinterpret_cast<RowCoefficients*>(rows_.space().headers);
    std::for_each_n(headers, rows_.rows().count, change);
    encode();
  }

  // How many rows are ruled out with their own candidate as the limit: at once, or after being
  // deferred at the loosest limit. The kernel gets the query so many times.
  size_t ruled_out_wrongly(const Vector& vector, size_t copies) const {
    std::vector<std::byte> bytes;
    codec_->append_query(centre_, vector, bytes);
    const Range all{0, rows_.rows().count};
    const ScanRequest request{{&all, 1}, bytes, 0, 1};
    const Int8Query query(request, 0, vector.shape.dims);
    const std::optional<StagedQuery> staged = coder_->encode_query(query.codes);
    if (!staged) return 0;
    const std::vector<Candidate> candidates = int8_candidates(*codec_, rows_.rows(), request);
    const auto loosest = stage_cutoff(query.coefficients, *staged, candidates.back());
    size_t wrong = 0;
    for (const Candidate candidate : candidates) {
      const auto own = stage_cutoff(query.coefficients, *staged, candidate);
      if (!own) continue;
      for (const StageCutoff& cutoff : {*own, loosest.value_or(*own)}) {
        wrong += copies -
                 count_kept(slot_of(candidate), {copies, {&*staged, cutoff, nullptr}}, own->floor);
      }
    }
    return wrong;
  }

  // Each query's slack for each row, or minus infinity where it is ruled out by its tenth
  // candidate. So many queries share a call. With `has_gaps`, the call lists the blocks backwards,
  // and each is not for the queries whose numbers equal its own modulo 4.
  std::vector<float> slacks(const Rows& queries, size_t together, bool has_gaps = false) const {
    const Range all{0, rows_.rows().count};
    std::deque<StagedQuery> staged;
    std::vector<simd::ScreenQuery> screened;
    for (size_t q = 0; q < queries.count; ++q) {
      std::vector<std::byte> bytes;
      codec_->append_query(centre_, queries[q], bytes);
      const Int8Query query(bytes, queries.shape.dims);
      const Candidate limit = int8_candidates(*codec_, rows_.rows(), {{&all, 1}, bytes, 0, 1})[9];
      staged.push_back(coder_->encode_query(query.codes).value());
      screened.push_back({&staged.back(),
                          stage_cutoff(query.coefficients, staged.back(), limit).value(), nullptr});
    }
    std::vector<float> found(queries.count * all.count, -INFINITY);
    for (size_t first = 0; first < queries.count; first += together) {
      const size_t count = std::min(together, queries.count - first);
      for (const simd::Survivors& block :
           screen({0, codes_.count()}, std::span(screened).subspan(first, count), has_gaps)) {
        for (size_t lane = 0; lane < block_lanes; ++lane) {
          if ((block.lanes >> lane & 1) == 0) continue;
          found[(first + block.query) * all.count + block.block * block_lanes + lane] =
              block.slacks.at(lane);
        }
      }
    }
    return found;
  }

 private:
  void encode() { coder_->encode(rows_.rows(), numbers({0, rows_.rows().count}), codes_); }

  std::vector<simd::Survivors> screen(Range blocks, std::span<const simd::ScreenQuery> queries,
                                      bool has_gaps = false) const {
    std::vector<simd::Survivors> found;
    std::vector<simd::ScreenedBlock> listed;
    for (const uint32_t number : numbers(blocks))
      listed.push_back({number, has_gaps ? ~(0x11111111U << number % 4) : UINT32_MAX});
    if (has_gaps) std::ranges::reverse(listed);
    simd::screen_stages({codes_, listed, codes_.stages().size(), queries}, found);
    return found;
  }

  size_t count_kept(size_t slot, const std::vector<simd::ScreenQuery>& queries,
                    double floor) const {
    const size_t lane = slot % block_lanes;
    const float factor = BlockHead::factor_in(codes_.heads()[slot / block_lanes].words.at(lane));
    return static_cast<size_t>(std::ranges::count_if(
        screen({slot / block_lanes, 1}, queries), [&](const simd::Survivors& block) {
          return (block.lanes >> lane & 1) != 0 &&
                 !(queries[0].cutoff.ceiling(block.slacks.at(lane), factor) < floor);
        }));
  }

  std::unique_ptr<const Codec> codec_;
  Centre centre_;
  EncodedBuffer rows_;
  std::shared_ptr<const StageCoder> coder_;
  StagedBlocks codes_;
};

SieveMaker between_values(size_t column, uint64_t least, uint64_t most) {
  SieveMaker made;
  made.add(sieve_ranges, column, std::array{least, most});
  return made;
}

// A part with two filter columns and short codes that need no fit, under random changes.
class ChangingPart {
 public:
  static constexpr size_t slots = 20'480;
  static constexpr size_t columns = 3;

  ChangingPart(Metric metric, const Rows& rows, std::span<const Section> stages, unsigned seed)
      : random_(seed),
        rows_(rows),
        codec_(int8_codec(metric, rows.shape.dims)),
        centre_(centre_for(metric, rows.slice({0, 300}))),
        source_(encoded(*codec_, centre_, rows)),
        part_(device_.scans().make_part(*codec_, columns)),
        codes_(*part_, stage_coder(source_.rows().slice({0, 300}), stages), keys_,
               device_.joins().threads(), device_.memory()) {
    part_->grow(slots);
    codes_.grow(slots);
    write({0, slots - 700});
  }

  size_t pick(size_t count) { return random_() % count; }

  // One slot in 16 becomes free. One tenant has half the rows, three a tenth, and the rest a few.
  void write(Range range) {
    const EncodedBuffer rows(codec_->row_size(), range.count);
    std::vector<uint64_t> values;
    for (size_t i = 0; i < range.count; ++i) {
      rows.space().from(i).store(source_.rows().slice({pick(rows_.count), 1}));
      const size_t tenth = pick(10);
      values.insert(values.end(), {tenth < 5   ? 50
                                   : tenth < 8 ? 20 * tenth
                                               : 2 + pick(200),
                                   2 + pick(slots), 1});
      if (pick(16) != 0) continue;
      codec_->mark_free(rows.space().from(i), 1);
      std::fill_n(values.end() - columns, columns, no_value);
    }
    codes_.note_write(numbers(range), rows.rows());
    part_->write(numbers(range), rows.rows());
    codes_.note_values(numbers(range), values);
    part_->write_values(numbers(range), values);
  }

  // Gives a row to another tenant, and leaves its code.
  void change_tenant(uint32_t slot) {
    std::array<uint64_t, columns> values{};
    part_->read_values({&slot, 1}, values);
    if (values[0] != no_value) values[0] = 50;
    codes_.note_values({&slot, 1}, values);
    part_->write_values({&slot, 1}, values);
  }

  // Now and then a step's slower part is dropped, as if it had failed.
  void take_steps(size_t count) {
    for (codes_.end_step(); count > 0 && codes_.has_work(); --count, codes_.end_step()) {
      const std::function<void()> work = codes_.begin_step(SIZE_MAX, device_.joins().threads());
      if (pick(10) != 0) work();
    }
  }

  // Makes a pass for some random requests, and one for the next batch of each.
  ShortCodeCounts search(std::span<const Range> ranges, Turn* turn) {
    const size_t count = std::array<size_t, 4>{1, 2, 7, 19}.at(pick(4));
    std::vector<std::vector<std::byte>> queries(count);
    std::vector<SieveMaker> sieves(count);
    const std::vector<uint32_t> mask(400, 0x9249'F00FU);
    std::vector<ScanRequest> requests;
    for (size_t i = 0; i < count; ++i) {
      for (size_t range = 0; range < ranges.size(); ++range)
        codec_->append_query(centre_, rows_[pick(rows_.count)], queries[i]);
      sieves[i] = random_sieve();
      requests.push_back({ranges, queries[i], 0, 1 + pick(40),
                          pick(3) == 0 ? SlotMask{mask} : SlotMask{}, SIZE_MAX, sieves[i].sieve(),
                          turn});
    }
    keys_.learn(requests);
    ShortCodeCounts counts;
    for (int pass = 0; pass < 2; ++pass) {
      const ShortBatches batches = codes_.scan(requests);
      for (size_t i = 0; i < count; ++i) {
        ScanRequest plain = requests[i];
        plain.turn = Turn::endless();
        REQUIRE(batches.at(i).value().kept == check_batch(*batches[i], *part_, plain).kept);
        counts += batches[i]->short_codes;
        requests[i].from = batches[i]->limit;
      }
    }
    return counts;
  }

  // One pass for every candidate up to a far limit. Between its turns, slots of `changing` are
  // written and runs come and go. Returns how often it yielded.
  size_t search_beside_writes(Range changing) {
    const Range all{0, slots};
    std::vector<std::byte> query;
    codec_->append_query(centre_, rows_[pick(rows_.count)], query);
    ShortTurns turns([&] {
      write({changing.first + pick(changing.count - 200), 200});
      take_steps(pick(6));
    });
    ScanRequest request{{&all, 1}, query, 0, 300, {}, SIZE_MAX, {}, &turns};
    const Batch batch = codes_.scan({&request, 1}).at(0).value();
    std::vector<uint32_t> found(batch.candidates.size());
    std::ranges::transform(batch.candidates, found.begin(), slot_of);
    std::ranges::sort(found);
    REQUIRE(std::ranges::adjacent_find(found) == found.end());

    const auto of_other_slots = [&](std::vector<Candidate> candidates) {
      std::erase_if(candidates, [&](Candidate one) {
        return one >= batch.limit || slot_of(one) - changing.first < changing.count;
      });
      std::ranges::sort(candidates);
      return candidates;
    };
    const std::vector<Candidate> expected =
        of_other_slots(int8_candidates(*codec_, part_->on_host()->rows(), request));
    REQUIRE((expected.size() > 50 && of_other_slots(batch.candidates) == expected));
    return turns.yields;
  }

 private:
  SieveMaker random_sieve() {
    const uint64_t tenant = std::array<uint64_t, 4>{50, 120, 2 + pick(200), 999}.at(pick(4));
    SieveMaker made = between_values(0, tenant, tenant);
    switch (pick(8)) {
      case 0:
        return between_values(0, 40, 40 + pick(100));
      case 1:
        return between_values(1, 2, pick(slots));
      case 2:
        made = {};
        made.add_set(0, std::array<uint64_t, 4>{tenant, 7, 100, 2 + pick(200)});
        return made;
      case 3:
        made.append(between_values(1, 2, pick(slots)));
        made.add(pick(2) == 0 ? sieve_both : sieve_either);
        return made;
      case 4:
      case 5:
        return made;
      default:
        return {};
    }
  }

  std::mt19937 random_;
  Rows rows_;
  CpuDevice device_{3};
  std::unique_ptr<const Codec> codec_;
  Centre centre_;
  EncodedBuffer source_;
  std::unique_ptr<IndexPart> part_;
  OrderKeys keys_{columns};
  CellCodes codes_;
};

// A fitted part whose first filter column has a tenant, and whose second is the same for all rows.
class TenantPart {
 public:
  static constexpr size_t dims = 256;
  static constexpr size_t slots = 32'768;

  explicit TenantPart(const std::function<uint64_t(size_t)>& tenant_of) {
    part.grow(slots);
    std::vector<uint64_t> values;
    for (size_t slot = 0; slot < slots; ++slot)
      values.insert(values.end(), {tenant_of(slot), 2, 1});
    part.write(numbers({0, slots}), stored.rows());
    part.write_values(numbers({0, slots}), values);
    settle();
  }

  void settle() {
    while (const std::function<void()> work = part.improve()) work();
  }

  // The rows that a search judged or read.
  uint64_t rows_visited(const SieveMaker& sieve, std::vector<Range> ranges = {{0, slots}}) {
    std::vector<std::byte> query;
    for (size_t i = 0; i < ranges.size(); ++i) codec->append_query(centre, rows.rows()[7], query);
    const ScanRequest request{ranges, query, 0, 10, {}, SIZE_MAX, sieve.sieve()};
    last = part.scan({&request, 1}).at(0);
    REQUIRE(last.kept == check_batch(last, *plain, request).kept);
    return last.short_codes.screened + last.short_codes.bypassed;
  }

  CpuDevice device{2};
  std::unique_ptr<const Codec> codec = int8_codec(Metric::l2, dims);
  Centre centre{Metric::l2, std::vector<double>(dims)};
  RowBuffer rows = structured_rows(slots, dims, 0, 1);
  EncodedBuffer stored = encoded(*codec, centre, rows.rows());
  IndexPart* plain = device.scans().make_part(*codec, 3).release();
  ShortCodedPart part{device, std::unique_ptr<IndexPart>(plain), codec->row_size(), {0, 10}};
  Batch last;
};

}  // namespace

TEST_CASE("stages rule out no row at its own int8 bound, on every target", "[cells]") {
  on_every_target([] {
    unsigned seed = 0;
    for (const Metric metric : coded_metrics) {
      for (const Kind kind : all_kinds) {
        for (const Kind other : all_kinds) {
          const Shape shape{Element::float32, ++seed % 2 == 0 ? size_t{128} : size_t{139}};
          CAPTURE(metric, kind, other, seed);
          const RowBuffer rows = make_rows(kind, shape, 32, seed);
          const RowBuffer others = make_rows(other, shape, 40, seed + 1);
          const StagedRows staged(metric, rows.rows(), others.rows(), stage_layout(seed / 2 % 4));
          for (size_t q = 0; q < 2; ++q) {
            REQUIRE(staged.ruled_out_wrongly(rows.rows()[q], 1 + 4 * q) == 0);
            REQUIRE(staged.ruled_out_wrongly(others.rows()[q], 1) == 0);
          }
        }
      }
    }
  });
}

TEST_CASE("stages hold for rows that they fit closely, up to the widest", "[cells]") {
  for (const size_t dims : {size_t{128}, size_t{769}, most_short_dims}) {
    const RowBuffer rows = structured_rows(48, dims, 0, 1);
    const std::vector<Section> stages(dims == 769 ? 12 : 2, {stage_dims, 4});
    for (const Metric metric : coded_metrics) {
      CAPTURE(metric, dims);
      const StagedRows staged(metric, rows.rows(), rows.rows(), stages);
      for (size_t q = 0; q < 8; ++q) REQUIRE(staged.ruled_out_wrongly(rows.rows()[q], 1) == 0);
    }
  }
}

TEST_CASE("stages hold for rows with any header", "[cells]") {
  const std::array values{0.F, 1e-44F, 1e-20F, 1.F, 1e20F, 3e38F, INFINITY, NAN};
  const RowBuffer rows = structured_rows(512, 128, 0, 1);
  for (const Metric metric : coded_metrics) {
    CAPTURE(metric);
    StagedRows staged(metric, rows.rows(), rows.rows().slice({0, 64}), stage_layout(1));
    std::minstd_rand random(1);
    staged.damage([&](RowCoefficients& row) {
      for (float* field : {&row.scale, &row.error, &row.offset, &row.extent}) {
        if (random() % 3 == 0) *field = values.at(random() % values.size());
      }
      // Under a Euclidean distance the extent is the square of the error.
      if (metric != Metric::inner_product) row.extent = std::max(row.extent, row.error * row.error);
    });
    for (size_t q = 0; q < 4; ++q) REQUIRE(staged.ruled_out_wrongly(rows.rows()[q], 1) == 0);
  }
}

TEST_CASE("queries that share a call get the slacks that they get alone", "[cells]") {
  const RowBuffer rows = structured_rows(1024, 192, 0, 1);
  const std::vector<Section> stages{{64, 4}, {64, 4}, {64, 2}};
  const StagedRows staged(Metric::l2, rows.rows(), rows.rows().slice({0, 256}), stages);
  const Rows queries = rows.rows().slice({0, simd::most_screen_queries});
  on_every_target([&] {
    const std::vector<float> alone = staged.slacks(queries, 1);
    const auto survivors = std::ranges::count_if(alone, [](float slack) { return slack >= 0; });
    REQUIRE((survivors >= 10 * std::ssize(alone) / 1024 && survivors < std::ssize(alone) / 4));
    for (const size_t together : {3, 16, 17, 32})
      REQUIRE(staged.slacks(queries, together) == alone);
    std::vector<float> with_gaps = alone;
    for (size_t i = 0; i < with_gaps.size(); ++i) {
      if (i / 1024 % 4 == i % 1024 / block_lanes % 4) with_gaps[i] = -INFINITY;
    }
    for (const size_t together : {4, 16, 32})
      REQUIRE(staged.slacks(queries, together, true) == with_gaps);
  });
}

TEST_CASE("ordered rows give the batches of the int8 codes through any changes", "[cells]") {
  const std::array<std::vector<Range>, 3> range_sets{{{{0, ChangingPart::slots}},
                                                      {{0, 70}, {128, 2500}, {2688, 17'000}},
                                                      {{256, 9000}, {9344, 500}, {9984, 10'400}}}};
  for (unsigned seed = 0; seed < all_kinds.size() + 6; ++seed) {
    const Metric metric = coded_metrics.at((seed + seed / 3) % 3);
    const bool is_structured = seed >= all_kinds.size();
    CAPTURE(seed);
    const RowBuffer rows = is_structured
                               ? structured_rows(4000, 128, 0, seed)
                               : make_rows(all_kinds.at(seed), {Element::float32, 128}, 4000, seed);
    ChangingPart part(metric, rows.rows(), stage_layout(seed % 4), seed);
    // Runs come and go while a pass yields.
    ShortTurns turns([&] { part.take_steps(part.pick(3)); });
    ShortCodeCounts counts;
    for (size_t round = 0; round < (is_structured ? 10 : 4); ++round) {
      part.take_steps(round % 3 == 0 ? SIZE_MAX : part.pick(5));
      const size_t count = std::array<size_t, 4>{1, 90, 700, 6000}.at(part.pick(4));
      part.write({part.pick(ChangingPart::slots - count), count});
      part.change_tenant(static_cast<uint32_t>(part.pick(ChangingPart::slots)));
      counts += part.search(range_sets.at((seed + round / 4) % 3),
                            round % 2 == 0 ? Turn::endless() : &turns);
    }
    if (is_structured) REQUIRE(counts.screened > 5 * counts.survived);
  }
}

TEST_CASE("a pass finds each unchanged row once, while others are written between its turns",
          "[cells]") {
  const RowBuffer rows = structured_rows(4000, 128, 0, 1);
  ChangingPart part(Metric::l2, rows.rows(), stage_layout(1), 1);
  for (int round = 0; round < 8; ++round) {
    part.take_steps(round % 2 == 0 ? SIZE_MAX : 2);
    REQUIRE(part.search_beside_writes({3000, 9000}) > 10);
  }
}

TEST_CASE("a tenant's search reads only that tenant's blocks", "[cells]") {
  // Tenant 2 has half the rows, 3 to 10 have 1,024 each, and the others 8.
  TenantPart tenants([](size_t slot) -> uint64_t {
    return slot % 2 == 0 ? 2 : slot % 4 == 1 ? 3 + slot / 4 % 8 : 11 + slot / 4 % 1024;
  });
  REQUIRE(!tenants.part.wants_step());
  tenants.rows_visited(between_values(0, 2, 2));
  REQUIRE(tenants.part.wants_step());
  tenants.settle();

  REQUIRE(tenants.rows_visited(between_values(0, 2, 2)) == TenantPart::slots / 2);
  REQUIRE(tenants.rows_visited(between_values(0, 5, 5)) == 1024);
  REQUIRE(tenants.last.short_codes.screened > 0);
  REQUIRE(tenants.rows_visited(between_values(0, 500, 500)) == 8);
  REQUIRE(tenants.rows_visited(between_values(0, 9999, 9999)) == 0);
  SieveMaker list;
  list.add_set(0, std::array<uint64_t, 3>{4, 9, 700});
  REQUIRE(tenants.rows_visited(list) <= 2 * 1024 + 256);
  REQUIRE(tenants.rows_visited(between_values(0, 3, 6)) == 4096);
  REQUIRE(tenants.rows_visited({}) == TenantPart::slots);
}

TEST_CASE("small tenants' searches are brief, and may run at once", "[cells][worker]") {
  TenantPart tenants([](size_t slot) -> uint64_t { return slot % 2 == 0 ? 2 : 3 + slot / 2 % 8; });
  tenants.rows_visited(between_values(0, 2, 2));
  tenants.settle();
  const Range all{0, TenantPart::slots};
  std::vector<std::byte> query;
  tenants.codec->append_query(tenants.centre, tenants.rows.rows()[7], query);
  std::deque<SieveMaker> sieves;
  std::vector<ScanRequest> requests;
  for (uint64_t tenant = 2; tenant <= 10; ++tenant) {
    const Sieve sieve = sieves.emplace_back(between_values(0, tenant, tenant)).sieve();
    requests.push_back({{&all, 1}, query, 0, 10, {}, SIZE_MAX, sieve});
  }
  std::vector<Batch> batches(requests.size());
  std::vector<int> are_brief(requests.size());
  ThreadPool(4).run(requests.size(), [&](size_t i) {
    are_brief[i] = tenants.part.is_brief(requests[i]) ? 1 : 0;
    batches[i] = tenants.part.scan({&requests[i], 1}).at(0);
  });
  REQUIRE(are_brief == std::vector{0, 1, 1, 1, 1, 1, 1, 1, 1});
  for (size_t i = 0; i < requests.size(); ++i) check_batch(batches[i], *tenants.plain, requests[i]);
}

TEST_CASE("runs are cut where the searches' ranges start", "[cells]") {
  TenantPart tenants([](size_t /*slot*/) { return 2; });
  const std::vector<Range> halves{{0, 16'384}, {16'384, 16'384}};
  const size_t once = tenants.rows_visited({});
  REQUIRE(tenants.rows_visited({}, halves) == 2 * once);
  tenants.settle();
  REQUIRE(tenants.rows_visited({}, halves) <= once);
}

TEST_CASE("rows that are written again as they were stay in their run", "[cells]") {
  TenantPart tenants([](size_t /*slot*/) { return 2; });
  const size_t before = tenants.rows_visited({});
  tenants.part.write(numbers({0, 500}), tenants.stored.rows().slice({0, 500}));
  REQUIRE(tenants.rows_visited({}) == before);
  tenants.part.write(numbers({0, 500}), tenants.stored.rows().slice({1, 500}));
  tenants.rows_visited({});
  REQUIRE(tenants.last.short_codes.bypassed == 500);
}

TEST_CASE("a stream of writes leaves few stale rows and no more memory", "[cells]") {
  TenantPart tenants([](size_t /*slot*/) { return 2; });
  const size_t bytes = tenants.part.short_code_bytes();
  const size_t used = tenants.device.memory().used();
  for (size_t first = 0; first + 257 <= TenantPart::slots; first += 256) {
    tenants.part.write(numbers({first, 256}), tenants.stored.rows().slice({first + 1, 256}));
    tenants.settle();
    REQUIRE(tenants.part.short_code_bytes() < bytes / 10 * 14);
    REQUIRE(tenants.device.memory().used() - tenants.part.short_code_bytes() == used - bytes);
  }
  REQUIRE(tenants.rows_visited({}) < TenantPart::slots / 10 * 14);
  REQUIRE(tenants.last.short_codes.bypassed == 0);
}

TEST_CASE("rows that need more bits get them only from memory that is to spare", "[cells]") {
  constexpr size_t dims = 384;
  constexpr size_t slots = 16'384;
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  RowBuffer rows({Element::float32, dims}, slots);
  while (!rows.full()) {
    auto* values = reinterpret_cast<float*>(rows.extend(1));
    for (size_t i = 0; i < dims; ++i) values[i] = normal(random) / (4 + static_cast<float>(i) / 16);
  }
  const std::unique_ptr<const Codec> codec = int8_codec(Metric::l2, dims);
  const EncodedBuffer stored =
      encoded(*codec, {Metric::l2, std::vector<double>(dims)}, rows.rows());
  const auto row_bytes = [&](size_t limit) {
    CpuDevice device(2, limit);
    ShortCodedPart part(device, device.scans().make_part(*codec, 0), codec->row_size(), {0, 0.9});
    part.grow(slots);
    part.write(numbers({0, slots}), stored.rows());
    while (const std::function<void()> work = part.improve()) work();
    return part.short_code_bytes() / slots;
  };
  const size_t usual = codec->row_size().total() * 35 / 100;
  REQUIRE(row_bytes(SIZE_MAX) > usual);
  const size_t when_tight = row_bytes(size_t{80} << 20);
  REQUIRE((when_tight > 0 && when_tight <= usual));
}

TEST_CASE("the tenant column is the first that searches often compare for equality", "[cells]") {
  OrderKeys keys(4);
  const auto search = [&](const SieveMaker& sieve, size_t times) {
    keys.learn(std::vector<ScanRequest>(times, {{}, {}, 0, 1, {}, SIZE_MAX, sieve.sieve()}));
    return keys.tenant_column();
  };
  SieveMaker either = between_values(0, 5, 5);
  either.append(between_values(1, 5, 5));
  either.add(sieve_either);
  REQUIRE(!search(either, 1));
  REQUIRE(!search(between_values(0, 5, 6), 1));
  REQUIRE(!search(between_values(3, 5, 5), 1));  // the TID
  SieveMaker both = between_values(2, 5, 5);
  both.append(between_values(1, 5, 5));
  REQUIRE(search(both, 100) == 1);
  REQUIRE(search(between_values(0, 5, 5), 10) == 1);
  REQUIRE(search(between_values(0, 5, 5), 50) == 0);
  REQUIRE(search(between_values(2, 5, 5), 500) == 2);
}

TEST_CASE("a set of slots counts, lists and spans them", "[cells]") {
  SlotSet slots({100, 400});
  for (const size_t slot : {100, 127, 128, 300, 499, 300}) slots.insert(slot);
  REQUIRE(slots.list() == std::vector<uint32_t>{100, 127, 128, 300, 499});
  REQUIRE((slots.size() == 5 && slots.count_in({101, 199}) == 2 && !slots.contains(5)));
  REQUIRE((slots.span().first == 100 && slots.span().end() == 500 && slots.span(2).end() == 128));
  SlotSet some({0, 1000});
  some.insert(slots, {127, 174});
  slots.erase(some);
  REQUIRE((slots.list() == std::vector<uint32_t>{100, 499} && some.size() == 3));
}

}  // namespace pgexact::test
