#include "codec/int8/screen_kernel.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>

#include "simd/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codec/int8/screen_kernel.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "codec/int8/panel_dots-inl.h"
#include "simd/byte_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {

// A tile's accumulators, its vectors of rows, a query and a product fill the sixteen registers of
// AVX2, or the thirty-two of AVX-512.
constexpr size_t tile_queries = 6;
constexpr size_t tile_vectors = lanes == panel_rows ? 4 : 2;
constexpr size_t tile_rows = tile_vectors * lanes;
constexpr size_t amx_queries = 2 * tile_lines;
constexpr size_t query_block_bytes = size_t{256} * 1024;  // stays in L2

// The dot products of one query with `lanes` rows, over one run of steps.
template <Packing packing>
struct Dots;

template <>
struct Dots<Packing::int16> : Int16Dots {
  HWY_INLINE Dots() {}  // as PairSums explains
};

#if HWY_TARGET == HWY_SCALAR

template <Packing packing>
struct Dots {
  int32_t sum;

  HWY_INLINE void start(const int16_t*) { sum = 0; }
  HWY_INLINE void add(const int16_t* query, const int16_t* rows) {
    for (size_t i = 0; i < 4; ++i) {
      sum += reinterpret_cast<const int8_t*>(query)[i] *
             (reinterpret_cast<const uint8_t*>(rows)[i] - 128);
    }
  }
  HWY_INLINE IntVec total() const { return hn::Set(Ints(), sum); }
};

#elif HWY_TARGET == HWY_SVE_256

// SVE multiplies signed bytes, so the rows' codes are lowered again.
template <>
struct Dots<Packing::int8> {
  Held<IntVec> sums;

  HWY_INLINE Dots() {}
  HWY_INLINE void start(const int16_t*) { sums = hn::Zero(Ints()); }
  HWY_INLINE void add(const int16_t* query, const int16_t* rows) {
    const hn::Repartition<int8_t, Ints> bytes;
    const auto codes = hn::Xor(hn::BitCast(bytes, hn::LoadU(Shorts(), rows)), hn::Set(bytes, -128));
    sums = svdot_s32(sums, codes, hn::BitCast(bytes, broadcast(query)));
  }
  HWY_INLINE IntVec total() const { return sums; }
};

#else

template <>
struct Dots<Packing::int8> {
  ShortVec sums;  // they wrap on the way, and end within int16

  HWY_INLINE Dots() {}
  HWY_INLINE void start(const int16_t* query) { sums = broadcast(query); }
  HWY_INLINE void add(const int16_t* query, const int16_t* rows) {
    sums = hn::Add(sums, byte_products(hn::LoadU(Shorts(), rows), broadcast(query)));
  }
  HWY_INLINE IntVec total() const {
    PairSums<Ints> widened;
    widened.add(sums, hn::Set(Shorts(), 1));
    return widened.total();
  }
};

#endif

#if PGEXACT_MAY_HAVE_SDOT

template <>
struct Dots<Packing::vnni> {
  IntVec sums;

  HWY_INLINE Dots() {}
  HWY_INLINE void start(const int16_t*) { sums = hn::Zero(Ints()); }
  HWY_INLINE void add(const int16_t* query, const int16_t* rows) {
    sums = add_byte_dots(sums, hn::LoadU(Shorts(), rows), broadcast(query));
  }
  HWY_INLINE IntVec total() const { return sums; }
};

#elif PGEXACT_MAY_HAVE_VNNI

template <>
struct Dots<Packing::vnni> {
  IntVec sums;

  HWY_INLINE void start(const int16_t*) { sums = hn::Zero(Ints()); }
  HWY_INLINE void add(const int16_t* query, const int16_t* rows) {
    auto sum = sums.raw;  // a member as the operand would keep all the sums in memory
    asm("vpdpbusd %2, %1, %0"
        : "+v"(sum)
        : "v"(hn::LoadU(Shorts(), rows).raw), "v"(broadcast(query).raw));
    sums.raw = sum;
  }
  HWY_INLINE IntVec total() const { return sums; }
};

// As multiply() below, for amx_queries queries and a whole tile of rows.
void multiply_tiles(const Tiles& tiles, const int16_t* queries, const int16_t* tile, size_t size,
                    int32_t* out) {
  constexpr size_t out_stride = tile_rows * sizeof(int32_t);
  for (size_t row = 0; row < tile_rows; row += 2 * panel_rows) {
    const int16_t* rows = tile + panel_offset(row, size);
    tiles.zero<0>();
    tiles.zero<1>();
    tiles.zero<2>();
    tiles.zero<3>();
    for (size_t at = 0; at < size; at += run_dims / 2) {
      tiles.load<4>(queries + at, size * sizeof(int16_t));
      tiles.load<6>(rows + at * panel_rows, tile_line_bytes);
      tiles.multiply_add<0, 4, 6>();
      tiles.load<7>(rows + (size + at) * panel_rows, tile_line_bytes);
      tiles.multiply_add<1, 4, 7>();
      tiles.load<5>(queries + tile_lines * size + at, size * sizeof(int16_t));
      tiles.multiply_add<2, 5, 6>();
      tiles.multiply_add<3, 5, 7>();
    }
    tiles.store<0>(out + row, out_stride);
    tiles.store<1>(out + row + panel_rows, out_stride);
    tiles.store<2>(out + tile_lines * tile_rows + row, out_stride);
    tiles.store<3>(out + tile_lines * tile_rows + row + panel_rows, out_stride);
  }
}

#endif

// The coefficients of one tile's rows, a lane a row.
struct TileCoefficients {
  float scale[tile_rows];
  float error[tile_rows];
  float offset[tile_rows];
  float extent[tile_rows];
};

// Multiplies `queries` queries from this one on with the tile's first `vectors` vectors of rows.
template <Packing packing, size_t queries, size_t vectors>
HWY_NOINLINE void multiply(const int16_t* query, const int16_t* tile, size_t dims, int32_t* out) {
  constexpr bool bytes = packing == Packing::int8;
  const size_t size = packed_size(packing, dims);
  const size_t run = bytes ? run_size : size;
  const size_t used = bytes ? size - (run_dims - dims % run_dims) % run_dims / 4 * 2 : size;
  const auto out_for = [&](size_t i) {
    return out + i / vectors * tile_rows + i % vectors * lanes;
  };
#pragma GCC unroll 32
  for (size_t i = 0; i < queries * vectors; ++i) hn::StoreU(hn::Zero(Ints()), Ints(), out_for(i));
  for (size_t first = 0; first < size; first += run) {
    Dots<packing> dots[queries * vectors];
#pragma GCC unroll 32
    for (size_t i = 0; i < queries * vectors; ++i)
      dots[i].start(query + i / vectors * size + first);
    const size_t end = std::min(first + run, used);
#pragma GCC unroll 2
    for (size_t at = bytes ? first + 2 : first; at < end; at += 2) {
#pragma GCC unroll 32
      for (size_t i = 0; i < queries * vectors; ++i) {
        dots[i].add(query + i / vectors * size + at,
                    tile + panel_offset(i % vectors * lanes, size) + at * panel_rows);
      }
    }
#pragma GCC unroll 32
    for (size_t i = 0; i < queries * vectors; ++i) {
      hn::StoreU(hn::Add(hn::LoadU(Ints(), out_for(i)), dots[i].total()), Ints(), out_for(i));
    }
  }
}

// The narrowest multiply() that covers `rows` rows.
template <size_t queries, size_t vectors = 1>
auto multiply_for(Packing packing, size_t rows) {
  if constexpr (vectors < tile_vectors) {
    if (rows > vectors * lanes) return multiply_for<queries, vectors + 1>(packing, rows);
  }
#if PGEXACT_MAY_HAVE_BYTE_DOTS
  if (packing == Packing::vnni) return &multiply<Packing::vnni, queries, vectors>;
#endif
  return packing == Packing::int8 ? &multiply<Packing::int8, queries, vectors>
                                  : &multiply<Packing::int16, queries, vectors>;
}

// may_match(), a vector at a time. Sets a bit for each row of the tile that passes.
HWY_INLINE uint64_t passing(const QueryCoefficients& query, const TileCoefficients& rows,
                            const int32_t* dots, int32_t excess) {
  const Floats d;
  Held<hn::Mask<Floats>> beyond[tile_vectors];
  auto all = hn::FirstN(d, lanes);
#pragma GCC unroll 4
  for (size_t i = 0; i < tile_rows; i += lanes) {
    const auto dot =
        hn::ConvertTo(d, hn::Sub(hn::LoadU(Ints(), dots + i), hn::Set(Ints(), excess)));
#define PGEXACT_OF_QUERY(name) hn::Set(d, query.name)
#define PGEXACT_OF_ROW(name) hn::LoadU(d, rows.name + i)
    const auto value =
        PGEXACT_CLOSENESS(hn::MulAdd, hn::Mul, PGEXACT_OF_QUERY, PGEXACT_OF_ROW, dot);
#undef PGEXACT_OF_QUERY
#undef PGEXACT_OF_ROW
    beyond[i / lanes] = hn::Lt(value, hn::Set(d, query.floor));
    all = hn::And(all, beyond[i / lanes]);
  }
  if (hn::AllTrue(d, all)) return 0;
  uint64_t passed = 0;
#pragma GCC unroll 4
  for (size_t i = 0; i < tile_vectors; ++i) {
    uint8_t bits[8] = {};
    hn::StoreMaskBits(d, hn::Not(beyond[i]), bits);
    passed |= (uint64_t{bits[0]} | uint64_t{bits[1]} << 8) << i * lanes;
  }
  return passed;
}

class Screen {
 public:
  explicit Screen(const ScreenTask& task)
      : task_(task), size_(packed_size(task.packing, task.dims)), excesses_(task.queries) {
#if PGEXACT_MAY_HAVE_VNNI
    if (task.packing != Packing::vnni) return;
    for (size_t i = 0; i < task.queries; ++i) {
      const auto* bytes = reinterpret_cast<const int8_t*>(query_codes(task.first_query + i));
      excesses_[i] = 128 * std::accumulate(bytes, bytes + 2 * size_, 0);
    }
    if (task.queries > tile_queries && has_tiles()) tiles_.emplace();
#endif
  }

  void run(std::vector<Pair>& out) {
    const size_t block =
        round_up(divide_up(query_block_bytes, size_ * sizeof(int16_t)), 3 * amx_queries);
    const size_t end_query = task_.first_query + task_.queries;
    const size_t end_row = task_.first_row + task_.rows;
    for (size_t q = task_.first_query; q < end_query; q += block) {
      for (size_t row = task_.first_row / panel_rows * panel_rows; row < end_row;
           row += tile_rows) {
        screen_tile(q, std::min(q + block, end_query), row, out);
      }
    }
  }

 private:
  const int16_t* query_codes(size_t query) const { return task_.query_codes + query * size_; }

  // Sets dots_ for some of the `left` queries from this one on, and returns how many.
  size_t multiply_some(size_t query, size_t left, size_t row) {
    const int16_t* tile = task_.row_codes + panel_offset(row, size_);
#if PGEXACT_MAY_HAVE_VNNI
    if (tiles_ && left > tile_queries) {
      multiply_tiles(*tiles_, query_codes(query), tile, size_, dots_);
      return std::min(left, amx_queries);
    }
#endif
    const size_t rows = task_.first_row + task_.rows - row;
    const size_t count = left >= tile_queries ? tile_queries : 1;
    (count == 1 ? multiply_for<1>(task_.packing, rows)
                : multiply_for<tile_queries>(task_.packing, rows))(query_codes(query), tile,
                                                                   task_.dims, dots_);
    return count;
  }

  void screen_tile(size_t first_query, size_t end_query, size_t row, std::vector<Pair>& out) {
    TileCoefficients coefficients{};
    uint64_t in_range = 0;
    for (size_t i = 0; i < tile_rows; ++i) {
      if (row + i < task_.first_row || row + i >= task_.first_row + task_.rows) continue;
      const RowCoefficients& from = task_.row_coefficients[row + i];
      coefficients.scale[i] = from.scale;
      coefficients.error[i] = from.error;
      coefficients.offset[i] = from.offset;
      coefficients.extent[i] = from.extent;
      in_range |= uint64_t{1} << i;
    }
    for (size_t q = first_query; q < end_query;) {
      const size_t count = multiply_some(q, end_query - q, row);
      for (size_t i = 0; i < count; ++i, ++q) {
        const size_t own = q - task_.first_query;
        uint64_t passed = in_range & passing(task_.query_coefficients[own], coefficients,
                                             dots_ + i * tile_rows, excesses_[own]);
        for (; passed != 0; passed &= passed - 1) {
          const size_t found = row + hwy::Num0BitsBelowLS1Bit_Nonzero64(passed);
          out.push_back({static_cast<uint32_t>(q), static_cast<uint32_t>(found)});
        }
      }
    }
  }

  // Those of rows out of range are read, and dropped.
  alignas(64) int32_t dots_[amx_queries * tile_rows] = {};
  const ScreenTask task_;
  size_t size_;
  std::vector<int32_t> excesses_;  // what raising the rows' codes by 128 adds to a query's products
#if PGEXACT_MAY_HAVE_VNNI
  std::optional<Tiles> tiles_;
#endif
};

void screen_all(const ScreenTask& task, std::vector<Pair>& out) { Screen(task).run(out); }

}  // namespace pgexact::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pgexact::simd {

HWY_EXPORT(screen_all);

void screen(const ScreenTask& task, std::vector<Pair>& out) {
  HWY_DYNAMIC_DISPATCH(screen_all)(task, out);
}

}  // namespace pgexact::simd
#endif
