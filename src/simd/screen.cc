#include "simd/screen.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/screen.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Ints = hn::CappedTag<int32_t, panel_rows>;
using Floats = hn::Rebind<float, Ints>;
using IntVec = hn::Vec<Ints>;
constexpr size_t lanes = hn::MaxLanes(Ints());
// A tile's accumulators, its vectors of rows, a query and a product fill the sixteen registers of
// AVX2, or the thirty-two of AVX-512.
constexpr size_t tile_queries = 6;
constexpr size_t tile_vectors = lanes == panel_rows ? 4 : 2;
constexpr size_t tile_rows = tile_vectors * lanes;
constexpr size_t query_block_bytes = size_t{256} * 1024;  // stays in L2

// The dot products of one query with `lanes` rows, two dimensions a step.
struct Dots {
  IntVec low;
  IntVec high;

  HWY_INLINE void clear() { low = high = hn::Zero(Ints()); }

#if HWY_TARGET == HWY_SCALAR
  HWY_INLINE void add(const int16_t* query, const int16_t* rows) {
    low = hn::Add(low, hn::Set(Ints(), query[0] * rows[0] + query[1] * rows[1]));
  }
  HWY_INLINE IntVec total() const { return low; }
#else
  HWY_INLINE void add(const int16_t* query, const int16_t* rows) {
    const hn::Repartition<int16_t, Ints> d16;
    int32_t both;
    std::memcpy(&both, query, sizeof both);
    low = hn::ReorderWidenMulAccumulate(Ints(), hn::BitCast(d16, hn::Set(Ints(), both)),
                                        hn::LoadU(d16, rows), low, high);
  }
  HWY_INLINE IntVec total() const { return hn::RearrangeToOddPlusEven(low, high); }
#endif
};

// The terms of one tile's rows, a lane a row.
struct TileTerms {
  float scale[tile_rows];
  float error[tile_rows];
  float offset[tile_rows];
  float extent[tile_rows];
};

// Multiplies `queries` queries from this one on with the tile's first `vectors` vectors of rows.
template <size_t queries, size_t vectors>
HWY_NOINLINE void multiply(const int16_t* query, const int16_t* tile, size_t code_dims,
                           int32_t* out) {
  Dots dots[queries * vectors];
#pragma GCC unroll 32
  for (Dots& one : dots) one.clear();
#pragma GCC unroll 2
  for (size_t dim = 0; dim < code_dims; dim += 2) {
#pragma GCC unroll 32
    for (size_t i = 0; i < queries * vectors; ++i) {
      dots[i].add(query + i / vectors * code_dims + dim,
                  tile + panel_offset(i % vectors * lanes, 0, code_dims) + dim * panel_rows);
    }
  }
#pragma GCC unroll 32
  for (size_t i = 0; i < queries * vectors; ++i) {
    hn::StoreU(dots[i].total(), Ints(), out + i / vectors * tile_rows + i % vectors * lanes);
  }
}

// The narrowest multiply() that covers `rows` rows.
template <size_t queries, size_t vectors = 1>
auto multiply_for(size_t rows) {
  if constexpr (vectors < tile_vectors) {
    if (rows > vectors * lanes) return multiply_for<queries, vectors + 1>(rows);
  }
  return &multiply<queries, vectors>;
}

// may_match(), a vector at a time. Sets a bit for each row of the tile that passes.
HWY_INLINE uint64_t passing(const QueryTerms& query, const TileTerms& rows, const int32_t* dots) {
  const Floats d;
  uint64_t passed = 0;
  for (size_t i = 0; i < tile_rows; i += lanes) {
    const auto dot = hn::ConvertTo(d, hn::LoadU(Ints(), dots + i));
    auto value = hn::Mul(hn::Set(d, query.extent_weight), hn::LoadU(d, rows.extent + i));
    value = hn::MulAdd(hn::Set(d, query.offset_weight), hn::LoadU(d, rows.offset + i), value);
    value = hn::MulAdd(hn::Set(d, query.error_weight), hn::LoadU(d, rows.error + i), value);
    value = hn::MulAdd(hn::Set(d, query.scale), hn::Mul(hn::LoadU(d, rows.scale + i), dot), value);
    const auto beyond = hn::Lt(value, hn::Set(d, query.floor));
    if (hn::AllTrue(d, beyond)) continue;
    uint8_t bits[8] = {};
    hn::StoreMaskBits(d, hn::Not(beyond), bits);
    passed |= (uint64_t{bits[0]} | uint64_t{bits[1]} << 8) << i;
  }
  return passed;
}

void screen_tile(const ScreenTask& task, size_t first_query, size_t end_query, size_t row,
                 std::vector<Pair>& out) {
  TileTerms terms{};
  uint64_t in_range = 0;
  for (size_t i = 0; i < tile_rows; ++i) {
    if (row + i < task.first_row || row + i >= task.first_row + task.rows) continue;
    const RowTerms& from = task.row_terms[row + i];
    terms.scale[i] = from.scale;
    terms.error[i] = from.error;
    terms.offset[i] = from.offset;
    terms.extent[i] = from.extent;
    in_range |= uint64_t{1} << i;
  }
  const size_t rows = task.first_row + task.rows - row;
  const int16_t* tile = task.row_codes + panel_offset(row, 0, task.code_dims);
  int32_t dots[tile_queries * tile_rows] = {};  // those of rows out of range are read, and dropped
  for (size_t q = first_query; q < end_query;) {
    const size_t count = end_query - q >= tile_queries ? tile_queries : 1;
    (count == 1 ? multiply_for<1>(rows) : multiply_for<tile_queries>(rows))(
        task.query_codes + q * task.code_dims, tile, task.code_dims, dots);
    for (size_t i = 0; i < count; ++i, ++q) {
      uint64_t passed =
          in_range & passing(task.query_terms[q - task.first_query], terms, dots + i * tile_rows);
      for (; passed != 0; passed &= passed - 1) {
        const size_t found = row + hwy::Num0BitsBelowLS1Bit_Nonzero64(passed);
        out.push_back({static_cast<uint32_t>(q), static_cast<uint32_t>(found)});
      }
    }
  }
}

void screen_all(const ScreenTask& task, std::vector<Pair>& out) {
  const size_t tile_bytes = tile_queries * task.code_dims * sizeof(int16_t);
  const size_t block = std::max<size_t>(1, query_block_bytes / tile_bytes) * tile_queries;
  const size_t end_query = task.first_query + task.queries;
  const size_t end_row = task.first_row + task.rows;
  for (size_t q = task.first_query; q < end_query; q += block) {
    for (size_t row = task.first_row / panel_rows * panel_rows; row < end_row; row += tile_rows) {
      screen_tile(task, q, std::min(q + block, end_query), row, out);
    }
  }
}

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
