#include "codec/cells/stage_kernel.h"

#include <bit>

#include "simd/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codec/cells/stage_kernel.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/byte_products-inl.h"
#include "simd/held-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {
namespace {
namespace hn = hwy::HWY_NAMESPACE;

// A lane is a row.
using Ints = hn::CappedTag<int32_t, block_lanes>;
using Floats = hn::Rebind<float, Ints>;
using IntVec = hn::Vec<Ints>;
using FloatVec = hn::Vec<Floats>;
constexpr size_t lanes = hn::MaxLanes(Ints());
constexpr size_t line = ShortLayout::line_bytes;
constexpr size_t unit_dims = ShortLayout::unit_dims;
// A stage's blocks need not be consecutive, so each is prefetched this many blocks early. With
// half as many, one query's pass over rows that are not in the cache is 15% slower.
constexpr size_t prefetch_blocks = 16;

HWY_INLINE IntVec load_words(const void* from) {
  return hn::LoadU(Ints(), static_cast<const int32_t*>(from));
}

HWY_INLINE FloatVec load_bytes(const uint8_t* from) {
  return hn::ConvertTo(Floats(),
                       hn::PromoteTo(Ints(), hn::LoadU(hn::Rebind<uint8_t, Ints>(), from)));
}

// The 16 dimensions of a unit: four vectors, with four codes of a row in each lane.
struct Unit {
  Held<IntVec> codes[4];
};

template <size_t bits>
HWY_INLINE Unit load_unit(const std::byte* from) {
  const IntVec mask = hn::Set(Ints(), 0x01010101 * ((1 << bits) - 1));
  const IntVec first = load_words(from);
  const IntVec second = bits == 4 ? load_words(from + line) : hn::ShiftRight<4>(first);
  return {{hn::And(first, mask), hn::And(hn::ShiftRight<bits>(first), mask), hn::And(second, mask),
           hn::And(hn::ShiftRight<bits>(second), mask)}};
}

// Adds to each lane the products of its four codes with those in the query's word. Only for
// has_byte_dots().
template <class Vector>
HWY_INLINE Vector add_dots(Vector sums, Vector codes, const int32_t& word) {
#if PGEXACT_MAY_HAVE_VNNI
  // With a member as an operand, GCC would keep its whole struct in memory.
  auto total = sums.raw;
  const auto bytes = codes.raw;
  asm("vpdpbusd %2%{1to16%}, %1, %0" : "+v"(total) : "v"(bytes), "m"(word));
  return {total};
#else
  return add_byte_dots(sums, codes, hn::Set(Ints(), word));
#endif
}

// A query's running products with the rows. Two sums hide the instructions' latency. `byte_dots`
// says whether the CPU has VNNI or Arm's dot product.
template <bool byte_dots>
struct Products {
  Held<IntVec> even, odd;
  Held<IntVec> pending;  // without byte_dots: the 16-bit sums of an odd unit

  HWY_INLINE Products() { even = odd = pending = hn::Zero(Ints()); }

  // Takes an even number of units, in order.
  HWY_INLINE void add(const Unit& unit, size_t number, const int8_t* codes) {
    const int8_t* query = codes + number * unit_dims;
#if HWY_TARGET == HWY_SCALAR
    for (size_t i = 0; i < 16; ++i) {
      even.raw += (unit.codes[i / 4].raw >> i % 4 * 8 & 255) * query[i];
    }
#elif HWY_TARGET == HWY_SVE_256
    const svint8_t words = svld1rq(svptrue_b8(), query);
    const auto bytes = [&](size_t i) HWY_ATTR { return svreinterpret_s8_s32(unit.codes[i]); };
    even = svdot_lane_s32(svdot_lane_s32(even, bytes(0), words, 0), bytes(2), words, 2);
    odd = svdot_lane_s32(svdot_lane_s32(odd, bytes(1), words, 1), bytes(3), words, 3);
#else
    const auto* words = reinterpret_cast<const int32_t*>(query);
    if constexpr (byte_dots) {
      even = add_dots(add_dots(even, unit.codes[0], words[0]), unit.codes[2], words[2]);
      odd = add_dots(add_dots(odd, unit.codes[1], words[1]), unit.codes[3], words[3]);
    } else {
      // Sixteen products of at most 15 × 127 fit 16 bits.
      const hn::Repartition<int16_t, Ints> shorts;
      const auto pairs = [&](size_t i) HWY_ATTR {
        return byte_products(hn::BitCast(shorts, unit.codes[i]),
                             hn::BitCast(shorts, hn::Set(Ints(), words[i])));
      };
      const auto all = hn::Add(hn::Add(pairs(0), pairs(1)), hn::Add(pairs(2), pairs(3)));
      if (number % 2 == 0) {
        pending = hn::BitCast(Ints(), all);
      } else {
        even = hn::ReorderWidenMulAccumulate(Ints(), hn::Add(all, hn::BitCast(shorts, pending)),
                                             hn::Set(shorts, 1), even, odd);
      }
    }
#endif
  }

  HWY_INLINE IntVec total() const {
    if (byte_dots || lanes == 1 || HWY_TARGET == HWY_SVE_256) return hn::Add(even, odd);
    return hn::RearrangeToOddPlusEven(even, odd);
  }
};

// A block that is still alive, with its place in the call and a bit for each query that it is for.
struct Visit {
  uint32_t block;
  uint32_t place;
  uint32_t queries;
};

// One call's work. A row's sum is its slack so far, without the tail and the stages' shifts.
class Screening {
 public:
  // Lists the blocks that have a row to judge.
  explicit Screening(const Screen& screen)
      : screen_(screen), heads_(screen.codes.heads()), queries_(screen.queries.size()) {
    for (size_t q = 0; q < queries_; ++q) {
      tests_[q].cutoff = screen.queries[q].cutoff;
      tests_[q].shifts = 0;
      if (screen.queries[q].lanes != nullptr) with_lanes_ |= 1U << q;
    }
    for (uint32_t place = 0; place < screen.blocks.size(); ++place) {
      uint32_t wanted = screen.blocks[place].queries & UINT32_MAX >> (32 - queries_);
      for (uint32_t left = with_lanes_ & wanted; left != 0; left &= left - 1) {
        const int q = std::countr_zero(left);
        wanted ^= uint32_t{screen.queries[static_cast<size_t>(q)].lanes[place] == 0} << q;
      }
      visits_[alive_] = {screen.blocks[place].number, place, wanted};
      alive_ += wanted != 0 ? 1 : 0;
    }
  }

  bool is_over() const { return alive_ == 0; }

  void add_stage(size_t stage) {
    for (size_t q = 0; q < queries_; ++q) {
      const StagedQuery::Stage& own = screen_.queries[q].query->stages[stage];
      std::ranges::copy(own.codes, query_codes_[q]);
      Test& test = tests_[q];
      test.weights = own.weights;
      test.shifts += own.weights.shift;
      test.least = test.cutoff.least - test.shifts;
    }
    const Section shape = screen_.codes.stages()[stage];
    codes_ = screen_.codes.codes(stage);
    errors_ = screen_.codes.errors(stage);
    if (stage == 0) {
      shape.dims == stage_dims ? add_shape<4, stage_dims, true>()
                               : add_shape<4, stage_dims / 2, true>();
    } else if (shape.bits == 4) {
      shape.dims == stage_dims ? add_shape<4, stage_dims, false>()
                               : add_shape<4, stage_dims / 2, false>();
    } else {
      add_shape<2, stage_dims, false>();
    }
  }

  // After the last stage.
  HWY_NOINLINE void report(std::vector<Survivors>& out) {
    const Floats d;
    const auto lanes_over = [&](FloatVec values, float least) HWY_ATTR {
      uint8_t bytes[8] = {};
      hn::StoreMaskBits(d, hn::Not(hn::Lt(values, hn::Set(d, least))), bytes);
      return bytes[0] | bytes[1] << 8;
    };
    for (const Visit visit : std::span(visits_, alive_)) {
      const size_t block = visit.block;
      __builtin_prefetch(screen_.codes.slots() + block * block_lanes);
      for (uint32_t left = visit.queries; left != 0; left &= left - 1) {
        const auto q = static_cast<uint16_t>(std::countr_zero(left));
        Survivors& found = out.emplace_back(static_cast<uint32_t>(block), q);
        for (size_t row = 0; row < block_lanes; row += lanes) {
          const FloatVec tail_weight = hn::Set(d, tests_[q].weights.tail_weight);
          const FloatVec tails = load_bytes(&errors_[block].tails[row]);
          const FloatVec slacks =
              hn::Add(hn::MulAdd(tail_weight, tails, hn::Load(d, sums_of(visit.place, q) + row)),
                      hn::Set(d, tests_[q].shifts));
          FloatVec allowances = hn::Mul(tail_weight, tails);
          for (size_t stage = 0; stage < screen_.stages; ++stage) {
            allowances =
                hn::MulAdd(hn::Set(d, screen_.queries[q].query->stages[stage].weights.error_weight),
                           load_bytes(&screen_.codes.errors(stage)[block].errors[row]), allowances);
          }
          const FloatVec guesses =
              hn::MulAdd(hn::Set(d, guessed_error_share - 1), allowances, slacks);
          found.lanes |= lanes_over(slacks, tests_[q].cutoff.least) << row;
          found.likely |= lanes_over(guesses, tests_[q].cutoff.least) << row;
          hn::StoreU(slacks, d, &found.slacks[row]);
          hn::StoreU(guesses, d, &found.guesses[row]);
        }
      }
    }
  }

 private:
  // What judging takes for one query, in a cache line.
  struct alignas(line) Test {
    StageWeights weights;  // of the current stage
    float shifts;          // of all the stages so far
    float least;           // the cutoff's, less those shifts
    StageCutoff cutoff;
  };

  // What one vector of rows has in a stage besides its codes. The first stage takes the head too.
  template <bool is_first>
  struct RowValues {
    HWY_INLINE RowValues(const Screening& all, const Visit& visit, size_t its_row)
        : errors(load_bytes(&all.errors_[visit.block].errors[its_row])),
          tails(load_bytes(&all.errors_[visit.block].tails[its_row])),
          place(visit.place),
          row(its_row) {
      if (!is_first) return;
      const Floats d;
      const IntVec words = load_words(&all.heads_[visit.block].words[row]);
      factors = hn::BitCast(d, hn::And(words, hn::Set(Ints(), ~0xffff)));
      extents = hn::BitCast(d, hn::ShiftLeft<15>(hn::And(words, hn::Set(Ints(), 0xff00))));
      int8_errors = hn::ConvertTo(d, hn::And(words, hn::Set(Ints(), 0xff)));
      offsets = hn::LoadU(d, &all.heads_[visit.block].offsets[row]);
      starts = hn::IfThenElseZero(hn::Lt(factors, hn::Zero(d)), hn::Set(d, -INFINITY));
    }

    Held<FloatVec> errors, tails;
    Held<FloatVec> factors, extents, int8_errors, offsets;
    Held<FloatVec> starts;  // minus infinity in a lane that has no row
    size_t place, row;
  };

  float* sums_of(size_t place, size_t query) { return sums_[place * queries_ + query]; }

  template <bool has_lanes>
  HWY_INLINE FloatVec first_sums(size_t q, const RowValues<true>& rows) const {
    const Floats d;
    const StageCutoff& cutoff = tests_[q].cutoff;
    FloatVec sum = hn::MulAdd(hn::Set(d, cutoff.extent_weight), rows.extents, rows.starts);
    sum = hn::MulAdd(hn::Set(d, cutoff.error_weight), rows.int8_errors, sum);
    sum = hn::MulAdd(hn::Set(d, cutoff.offset_weight), rows.offsets, sum);
    sum = hn::MulAdd(hn::Set(d, cutoff.factor_weight), rows.factors, sum);
    if (!has_lanes || HWY_LIKELY((with_lanes_ >> q & 1) == 0)) return sum;
    const uint64_t judged = screen_.queries[q].lanes[rows.place] >> rows.row;
    return hn::IfThenElse(hn::LoadMaskBits(d, reinterpret_cast<const uint8_t*>(&judged)), sum,
                          hn::Set(d, -INFINITY));
  }

  // Adds a stage to one query's sums for some rows, and returns those that are ruled out. One with
  // a NaN never is.
  template <bool is_first, bool has_lanes = true>
  HWY_INLINE auto ruled_out(size_t q, const RowValues<is_first>& rows, IntVec products,
                            float* sums) const {
    const Floats d;
    const Test& test = tests_[q];
    FloatVec sum;
    if constexpr (is_first) {
      sum = first_sums<has_lanes>(q, rows);
    } else {
      sum = hn::Load(d, sums);
    }
    sum = hn::MulAdd(hn::Set(d, test.weights.error_weight), rows.errors, sum);
    sum = hn::MulAdd(hn::Set(d, test.weights.scale), hn::ConvertTo(d, products), sum);
    hn::Store(sum, d, sums);
    sum = hn::MulAdd(hn::Set(d, test.weights.tail_weight), rows.tails, sum);
    return hn::Lt(sum, hn::Set(d, test.least));
  }

  // The same, but it returns the query's bit if any of the rows is still alive.
  template <bool is_first>
  HWY_INLINE uint32_t judge(size_t q, const RowValues<is_first>& rows, IntVec products,
                            float* sums) const {
    return uint32_t{!hn::AllTrue(Floats(), ruled_out(q, rows, products, sums))} << q;
  }

  template <size_t bytes, bool is_first>
  HWY_INLINE void prefetch(size_t visit) const {
    if (visit >= alive_) return;
    const size_t block = visits_[visit].block;
    if (is_first) {
      __builtin_prefetch(&heads_[block].words);
      __builtin_prefetch(&heads_[block].offsets);
    }
    __builtin_prefetch(&errors_[block]);
#pragma GCC unroll 8
    for (size_t at = 0; at < bytes; at += line) __builtin_prefetch(codes_ + block * bytes + at);
  }

  template <size_t bits, size_t dims, bool is_first>
  void add_shape() {
    for (size_t i = 0; i < prefetch_blocks; ++i)
      prefetch<Section{dims, bits}.code_bytes(), is_first>(i);
#if PGEXACT_MAY_HAVE_VNNI
    if constexpr (dims == tile_line_bytes) {
      if (suits_tiles()) {
        return is_first && with_lanes_ != 0 ? add_by_tiles<bits, is_first, is_first>()
                                            : add_by_tiles<bits, is_first, false>();
      }
    }
#endif
#if PGEXACT_MAY_HAVE_BYTE_DOTS
    if (has_byte_dots()) return add_by_vectors<bits, dims, is_first, true>();
#endif
    add_by_vectors<bits, dims, is_first, false>();
  }

  template <size_t bits, size_t dims, bool is_first, bool byte_dots>
  HWY_NOINLINE void add_by_vectors() {
    size_t count = 0;
    for (size_t i = 0; i < alive_; ++i) {
      prefetch<Section{dims, bits}.code_bytes(), is_first>(i + prefetch_blocks);
      const Visit visit = visits_[i];
      const uint32_t alive = add_block<bits, dims, is_first, byte_dots>(visit);
      visits_[count] = {visit.block, visit.place, alive};
      count += alive != 0 ? 1 : 0;
    }
    alive_ = count;
  }

  template <size_t bits, size_t dims>
  HWY_INLINE Unit unit_of(size_t block, size_t row, size_t number) const {
    return load_unit<bits>(codes_ + block * Section{dims, bits}.code_bytes() + 4 * row +
                           Section{number * unit_dims % dims, bits}.code_bytes());
  }

#if HWY_TARGET != HWY_AVX2
  // A block is unpacked once, into registers, for all of its queries. Returns those still alive.
  template <size_t bits, size_t dims, bool is_first, bool byte_dots>
  HWY_INLINE uint32_t add_block(Visit visit) {
    uint32_t alive = 0;
    for (size_t row = 0; row < block_lanes; row += lanes) {
      const auto unit_at = [&](size_t number)
                               HWY_ATTR { return unit_of<bits, dims>(visit.block, row, number); };
      Unit first = unit_at(0), second = unit_at(1), third = unit_at(2), fourth = unit_at(3);
      RowValues<is_first> rows(*this, visit, row);
      float* sums = sums_of(visit.place, 0) + row;
      for (uint32_t left = visit.queries; left != 0; left &= left - 1) {
        const auto q = static_cast<size_t>(std::countr_zero(left));
        Products<byte_dots> products;
        products.add(first, 0, query_codes_[q]);
        products.add(second, 1, query_codes_[q]);
        if (dims == stage_dims) {
          products.add(third, 2, query_codes_[q]);
          products.add(fourth, 3, query_codes_[q]);
        }
        alive |= judge(q, rows, products.total(), sums + q * block_lanes);
      }
    }
    return alive;
  }
#else
  // These registers cannot hold an unpacked block, so loads set the pace. The block's two halves
  // share each broadcast of a query, and a block with one query is not stored. The empty assembly
  // keeps the compiler from reordering the units, which spills.
  template <size_t bits, size_t dims, bool is_first, bool byte_dots>
  HWY_INLINE uint32_t add_block(Visit visit) {
    constexpr size_t units = 2 * dims / unit_dims;
    const auto unpack = [&](size_t i) HWY_ATTR {
      return unit_of<bits, dims>(visit.block, i % 2 * lanes, i / 2);
    };
    const RowValues<is_first> first(*this, visit, 0), second(*this, visit, lanes);
    float* sums = sums_of(visit.place, 0);
    const auto add = [&](uint32_t bit, const auto& unit_at) HWY_ATTR
        __attribute__((always_inline)) {
      const auto q = static_cast<size_t>(std::countr_zero(bit));
      Products<byte_dots> halves[2];
#pragma GCC unroll 8
      for (size_t i = 0; i < units; i += 2) {
        halves[0].add(unit_at(i), i / 2, query_codes_[q]);
        halves[1].add(unit_at(i + 1), i / 2, query_codes_[q]);
        asm volatile(""
                     : "+x"(halves[0].pending.raw), "+x"(halves[1].pending.raw),
                       "+x"(halves[0].even.raw), "+x"(halves[1].even.raw)::"memory");
      }
      return judge(q, first, halves[0].total(), sums + q * block_lanes) |
             judge(q, second, halves[1].total(), sums + q * block_lanes + lanes);
    };
    if (std::has_single_bit(visit.queries)) return add(visit.queries, unpack);
    Unit unpacked[units];
#pragma GCC unroll 8
    for (size_t i = 0; i < units; ++i) unpacked[i] = unpack(i);
    asm volatile("" ::"r"(unpacked) : "memory");
    uint32_t alive = 0;
    for (uint32_t left = visit.queries; left != 0; left &= left - 1)
      alive |= add(left, [&](size_t i) -> const Unit& { return unpacked[i]; });
    return alive;
  }
#endif

#if PGEXACT_MAY_HAVE_VNNI
  // A tile multiplies a block with 16 queries, alive or not, in the time that vectors take for a
  // few.
  static constexpr size_t least_queries_a_tile = 7;
  bool suits_tiles() const {
    if (queries_ < least_queries_a_tile || !has_tiles()) return false;
    size_t pairs = 0;
    for (const Visit visit : std::span(visits_, alive_)) pairs += std::popcount(visit.queries);
    return pairs >= least_queries_a_tile * alive_ * divide_up(queries_, tile_lines);
  }

  // Each step on a tile stalls if it comes straight after the one that it needs. So a block is
  // unpacked, loaded, multiplied, stored and judged in five different rounds of the loop.
  template <size_t bits, bool is_first, bool has_lanes>
  HWY_NOINLINE void add_by_tiles() {
    constexpr size_t bytes = Section{stage_dims, bits}.code_bytes();
    constexpr size_t buffers = 2;
    constexpr size_t judging_round = 4;
    alignas(line) int32_t unpacked[buffers][tile_lines][lanes];
    alignas(line) int32_t products[buffers][most_screen_queries][lanes];
    const size_t total = alive_;
    const bool has_second_tile = queries_ > tile_lines;
    const Tiles tiles;
    // Lines past the last query are undefined, and reach only products that are not read.
    tiles.load<0>(query_codes_[0], line);
    tiles.load<1>(query_codes_[tile_lines], line);
    // For each visit and query, a bit for each row that is ruled out. They are read only at the
    // end, since a load of several fresh stores waits for every store before it.
    alignas(line) uint16_t dead[most_screen_blocks(least_queries_a_tile)][most_screen_queries];
    for (size_t round = 0; round < total + judging_round; ++round) {
      // Tiles 2 and 3 take turns with the rows. Tiles 4 and 5 have the products.
      if (const size_t i = round - 3; i < total) {
        tiles.store<4>(products[i % buffers], line);
        if (has_second_tile) tiles.store<5>(products[i % buffers] + tile_lines, line);
      }
      if (const size_t i = round - 2; i < total)
        i % 2 == 0 ? multiply<2>(tiles, has_second_tile) : multiply<3>(tiles, has_second_tile);
      if (const size_t i = round - 1; i < total) {
        i % 2 == 0 ? tiles.load<2>(unpacked[i % buffers], line)
                   : tiles.load<3>(unpacked[i % buffers], line);
      }
      if (round < total) {
        prefetch<bytes, is_first>(round + prefetch_blocks);
        const std::byte* from = codes_ + visits_[round].block * bytes;
#pragma GCC unroll 4
        for (size_t u = 0; u < 4; ++u) {
          const Unit unit = load_unit<bits>(from + u * bytes / 4);
#pragma GCC unroll 4
          for (size_t k = 0; k < 4; ++k)
            hn::Store(unit.codes[k], Ints(), unpacked[round % buffers][4 * u + k]);
        }
      }
      if (const size_t i = round - judging_round; i < total)
        judge_all<is_first, has_lanes>(visits_[i], products[i % buffers], dead[i]);
    }
    const hn::Repartition<uint16_t, Ints> d;
    size_t count = 0;
    for (size_t i = 0; i < total; ++i) {
      Visit visit = visits_[i];
      visit.queries &=
          hn::Ne(hn::MaskedLoad(hn::FirstN(d, queries_), d, dead[i]), hn::Set(d, UINT16_MAX)).raw;
      visits_[count] = visit;
      count += visit.queries != 0 ? 1 : 0;
    }
    alive_ = count;
  }

  // Tiles 0 and 1 have the queries.
  template <int rows>
  HWY_INLINE static void multiply(const Tiles& tiles, bool has_second_tile) {
    tiles.zero<4>();
    tiles.multiply_add<4, 0, rows>();
    if (!has_second_tile) return;
    tiles.zero<5>();
    tiles.multiply_add<5, 1, rows>();
  }

  // It judges the queries that are not the visit's too. At least 7 in 16 are, and a loop of a fixed
  // length takes fewer instructions for each.
  template <bool is_first, bool has_lanes>
  HWY_INLINE void judge_all(const Visit& visit, const int32_t (*products)[lanes], uint16_t* dead) {
    const RowValues<is_first> rows(*this, visit, 0);
    const size_t queries = queries_;
    float* sums = sums_of(visit.place, 0);
#pragma GCC unroll 4
    for (size_t q = 0; q < queries; ++q) {
      const IntVec own = load_words(products[q]);
      dead[q] = ruled_out<is_first, has_lanes>(q, rows, own, sums + q * block_lanes).raw;
    }
  }
#endif

  alignas(line) float sums_[most_screen_pairs][block_lanes];
  Test tests_[most_screen_queries];
  // These three are for the current stage.
  alignas(line) int8_t query_codes_[most_screen_queries][stage_dims];
  const std::byte* codes_ = nullptr;
  const StageErrors* errors_ = nullptr;

  const Screen& screen_;
  const BlockHead* heads_;
  const size_t queries_;
  uint32_t with_lanes_ = 0;  // a bit for each query that judges only some lanes
  Visit visits_[most_screen_blocks(1)];
  size_t alive_ = 0;  // of the visits
};

}  // namespace

void screen_blocks(const Screen& screen, std::vector<Survivors>& out) {
  Screening screening(screen);
  for (size_t stage = 0; stage < screen.stages && !screening.is_over(); ++stage) {
    screening.add_stage(stage);
  }
  screening.report(out);
}

}  // namespace pgexact::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pgexact::simd {

HWY_EXPORT(screen_blocks);

void screen_stages(const Screen& screen, std::vector<Survivors>& out) {
  HWY_DYNAMIC_DISPATCH(screen_blocks)(screen, out);
}

}  // namespace pgexact::simd
#endif
