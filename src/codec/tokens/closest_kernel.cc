#include "codec/tokens/closest_kernel.h"

#include "codec/int8/packing_kernel.h"
#include "simd/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codec/tokens/closest_kernel.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "codec/int8/panel_dots-inl.h"
#include "simd/byte_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {

constexpr size_t tile_rows = 4;
constexpr size_t tile_vectors = 2;

#if PGEXACT_MAY_HAVE_VNNI

// As Int16Dots, in one instruction a step.
struct VnniDots {
  IntVec sums;

  HWY_INLINE void start(const int16_t*) { sums = hn::Zero(Ints()); }
  HWY_INLINE void add(const int16_t* row, const int16_t* tokens) {
    auto sum = sums.raw;  // a member as the operand would keep all the sums in memory
    asm("vpdpwssd %2, %1, %0"
        : "+v"(sum)
        : "v"(broadcast(row).raw), "v"(hn::LoadU(Shorts(), tokens).raw));
    sums.raw = sum;
  }
  HWY_INLINE IntVec total() const { return sums; }
};

#endif

HWY_INLINE void widen(const int8_t* codes, size_t dims, int16_t* to) {
  const hn::ScalableTag<int16_t> wide;
  const hn::Rebind<int8_t, decltype(wide)> narrow;
  size_t i = 0;
  for (; i + hn::Lanes(wide) <= dims; i += hn::Lanes(wide))
    hn::StoreU(hn::PromoteTo(wide, hn::LoadU(narrow, codes + i)), wide, to + i);
  std::copy(codes + i, codes + dims, to + i);
}

HWY_INLINE void raise_lanes(const TokenQuery& query, size_t token, const RowCoefficients& row,
                            IntVec dots, float* closest) {
  const Floats floats;
#define PGEXACT_OF_QUERY(name) hn::LoadU(floats, &query.name[token])
#define PGEXACT_OF_ROW(name) hn::Set(floats, row.name)
  const auto own = PGEXACT_CLOSENESS(hn::MulAdd, hn::Mul, PGEXACT_OF_QUERY, PGEXACT_OF_ROW,
                                     hn::ConvertTo(floats, dots));
#undef PGEXACT_OF_QUERY
#undef PGEXACT_OF_ROW
  const auto known = hn::IfThenElse(hn::IsNaN(own), hn::Set(floats, INFINITY), own);
  hn::StoreU(hn::Max(known, hn::LoadU(floats, closest + token)), floats, closest + token);
}

// `Dots` takes one row with `lanes` tokens.
template <class Dots>
void raise_by_tiles(const TokenQuery& query, const EncodedRows& rows, const void* upcoming,
                    float* closest) {
  const size_t dims = rows.size.code;
  const size_t size = packed_size(Packing::int16, dims);
  thread_local std::vector<int16_t> scratch;
  scratch.resize(tile_rows * size);
  int16_t* wide = scratch.data();
  for (size_t first = 0; first < rows.count; first += tile_rows) {
    // A last tile repeats a row, which changes no maximum.
    const auto row_at = [&](size_t i) { return std::min(first + i, rows.count - 1); };
    for (size_t i = 0; i < tile_rows; ++i)
      widen(codes_of(rows) + row_at(i) * dims, dims, wide + i * size);
    for (size_t at = 0; at < tile_rows * dims; at += 64)
      __builtin_prefetch(static_cast<const char*>(upcoming) + first * dims + at);
    for (size_t token = 0; token < query.floor.size(); token += tile_vectors * lanes) {
      const int16_t* panels[tile_vectors];
      for (size_t j = 0; j < tile_vectors; ++j)
        panels[j] = &query.panels[panel_offset(token + j * lanes, size)];
      Dots dots[tile_rows * tile_vectors];
#pragma GCC unroll 8
      for (Dots& one : dots) one.start(wide);
      for (size_t dim = 0; dim < size; dim += 2) {
#pragma GCC unroll 8
        for (size_t i = 0; i < tile_rows * tile_vectors; ++i)
          dots[i].add(wide + i / tile_vectors * size + dim,
                      panels[i % tile_vectors] + dim * panel_rows);
      }
#pragma GCC unroll 8
      for (size_t i = 0; i < tile_rows * tile_vectors; ++i) {
        raise_lanes(query, token + i % tile_vectors * lanes,
                    coefficients_of(rows)[row_at(i / tile_vectors)], dots[i].total(), closest);
      }
    }
  }
}

void raise_all(const TokenQuery& query, const EncodedRows& rows, const void* upcoming,
               float* closest) {
#if PGEXACT_MAY_HAVE_VNNI
  if (has_vnni()) return raise_by_tiles<VnniDots>(query, rows, upcoming, closest);
#endif
  raise_by_tiles<Int16Dots>(query, rows, upcoming, closest);
}

}  // namespace pgexact::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pgexact::simd {

HWY_EXPORT(raise_all);

TokenQuery::TokenQuery(std::span<const std::byte> encoded, size_t dims)
    : floor(encoded.size() / Int8Query::size(dims)),
      room(round_up(floor.size(), 2 * panel_rows)),
      panels(room * packed_size(Packing::int16, dims)),
      scale(room),
      error_weight(room),
      offset_weight(room),
      extent_weight(room) {
  for (size_t i = 0; i < floor.size(); ++i) {
    const Int8Query token(encoded.subspan(i * Int8Query::size(dims)), dims);
    store_in_panel(token.codes.data(), dims,
                   &panels[panel_offset(i, packed_size(Packing::int16, dims))]);
    const QueryCoefficients& own = token.coefficients.coefficients;
    floor[i] = own.floor;
    scale[i] = own.scale;
    error_weight[i] = own.error_weight;
    offset_weight[i] = own.offset_weight;
    extent_weight[i] = own.extent_weight;
  }
}

void raise_closest(const TokenQuery& query, const EncodedRows& rows, const void* upcoming,
                   float* closest) {
  HWY_DYNAMIC_DISPATCH(raise_all)(query, rows, upcoming, closest);
}

}  // namespace pgexact::simd
#endif
