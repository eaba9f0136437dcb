#include "codec/sparse/overlap_kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codec/sparse/overlap_kernel.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <bool is_l1>
HWY_INLINE void overlap_slots_as(const SparseQuery& query, const EncodedRows& rows,
                                 const void* upcoming, float* out) {
  const hn::CappedTag<float, 16> d;
  const hn::RebindToSigned<decltype(d)> d32;
  const hn::Rebind<uint16_t, decltype(d)> d16;
  const hn::Rebind<uint8_t, decltype(d)> d8;
  const auto* table = reinterpret_cast<const int32_t*>(query.magnitudes);
  const float query_scale = query.scale;
  for (size_t slot = 0; slot < rows.count; ++slot) {
    const SparseCode& code = reinterpret_cast<const SparseCode*>(rows.codes)[slot];
    const float scale = reinterpret_cast<const SparseHeader*>(rows.headers)[slot].scale;
    __builtin_prefetch(static_cast<const char*>(upcoming) + slot * sizeof code);
    __builtin_prefetch(static_cast<const char*>(upcoming) + slot * sizeof code + 64);
    auto sum = hn::Zero(d);
#pragma GCC unroll 8
    for (size_t i = 0; i < slot_nonzeros; i += hn::MaxLanes(d)) {
      const auto words =
          hn::GatherOffset(d32, table, hn::PromoteTo(d32, hn::LoadU(d16, code.keys + i)));
      const auto x = hn::ConvertTo(d, hn::And(words, hn::Set(d32, 255)));
      const auto y = hn::ConvertTo(d, hn::PromoteTo(d32, hn::LoadU(d8, code.magnitudes + i)));
      sum = is_l1 ? hn::Add(sum, hn::Min(hn::Mul(x, hn::Set(d, query_scale)),
                                         hn::Mul(y, hn::Set(d, scale))))
                  : hn::MulAdd(x, y, sum);
    }
    out[slot] = hn::GetLane(hn::SumOfLanes(d, sum)) * (is_l1 ? 1 : scale * query_scale);
  }
}

void overlap_slots(const SparseQuery& query, const EncodedRows& rows, const void* upcoming,
                   float* out) {
  if (query.metric == Metric::l1) return overlap_slots_as<true>(query, rows, upcoming, out);
  overlap_slots_as<false>(query, rows, upcoming, out);
}

template <bool is_l1>
HWY_INLINE void add_terms_as(std::span<const ColumnTerm> terms, float* sums) {
  constexpr size_t vectors = 6;
  const hn::CappedTag<float, 16> d;
  constexpr size_t lanes = hn::MaxLanes(d);
  for (size_t first = 0; first < sparse_group; first += vectors * lanes) {
    hn::Vec<decltype(d)> totals[vectors];
    for (size_t i = 0; i < vectors; ++i) totals[i] = hn::LoadU(d, sums + first + i * lanes);
    for (const auto [column, value] : terms) {
      const auto least = hn::Set(d, std::min(value, 0.0F));
      const auto most = hn::Set(d, std::max(value, 0.0F));
      for (size_t i = 0; i < vectors; ++i) {
        const auto x = hn::LoadU(d, column + first + i * lanes);
        totals[i] = is_l1 ? hn::Add(totals[i], hn::Abs(hn::Min(hn::Max(x, least), most)))
                          : hn::MulAdd(x, hn::Set(d, value), totals[i]);
      }
    }
    for (size_t i = 0; i < vectors; ++i) hn::StoreU(totals[i], d, sums + first + i * lanes);
  }
}

void add_terms(Metric metric, std::span<const ColumnTerm> terms, float* sums) {
  if (metric == Metric::l1) return add_terms_as<true>(terms, sums);
  add_terms_as<false>(terms, sums);
}

}  // namespace pgexact::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pgexact::simd {

HWY_EXPORT(overlap_slots);
HWY_EXPORT(add_terms);

void overlaps(const SparseQuery& query, const EncodedRows& rows, const void* upcoming, float* out) {
  HWY_DYNAMIC_DISPATCH(overlap_slots)(query, rows, upcoming, out);
}

void add_columns(Metric metric, std::span<const ColumnTerm> terms, float* sums) {
  HWY_DYNAMIC_DISPATCH(add_terms)(metric, terms, sums);
}

}  // namespace pgexact::simd
#endif
