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
constexpr size_t tile_rows = 2 * lanes;
// Twelve accumulators, two rows, a query and a product fill the sixteen registers of AVX2.
constexpr size_t tile_queries = 6;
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

// With one half, only the `left` rows are multiplied.
template <size_t queries, size_t halves>
HWY_NOINLINE void multiply(const int16_t* query, const int16_t* left, const int16_t* right,
                           size_t code_dims, int32_t* out) {
  Dots dots[queries][2];
  for (auto& pair : dots) {
    pair[0].clear();
    pair[1].clear();
  }
  for (size_t dim = 0; dim < code_dims; dim += 2) {
#pragma GCC unroll 8
    for (size_t q = 0; q < queries; ++q) {
      dots[q][0].add(query + q * code_dims + dim, left + dim * panel_rows);
      if constexpr (halves == 2)
        dots[q][1].add(query + q * code_dims + dim, right + dim * panel_rows);
    }
  }
#pragma GCC unroll 8
  for (size_t q = 0; q < queries; ++q) {
    hn::StoreU(dots[q][0].total(), Ints(), out + q * tile_rows);
    hn::StoreU(dots[q][1].total(), Ints(), out + q * tile_rows + lanes);
  }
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
  const int16_t* left = task.row_codes + panel_offset(row, 0, task.code_dims);
  const int16_t* right = task.row_codes + panel_offset(row + lanes, 0, task.code_dims);
  int32_t dots[tile_queries * tile_rows];
  for (size_t q = first_query; q < end_query;) {
    const int16_t* codes = task.query_codes + q * task.code_dims;
    const size_t count = end_query - q >= tile_queries ? tile_queries : 1;
    if (count != tile_queries) {
      multiply<1, 2>(codes, left, right, task.code_dims, dots);
    } else if (in_range >> lanes == 0) {
      multiply<tile_queries, 1>(codes, left, right, task.code_dims, dots);
    } else {
      multiply<tile_queries, 2>(codes, left, right, task.code_dims, dots);
    }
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
    for (size_t row = task.first_row / tile_rows * tile_rows; row < end_row; row += tile_rows) {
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
