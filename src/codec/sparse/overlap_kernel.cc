#include "codec/sparse/overlap_kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codec/sparse/overlap_kernel.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/held-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, 8>;
using Halves = hn::Rebind<uint16_t, Floats>;
constexpr size_t key_lanes = hn::MaxLanes(Floats());

// A gather takes twice as long.
HWY_INLINE hn::Vec<Halves> look_up(const uint16_t* entries, const uint16_t* places) {
  if constexpr (key_lanes == 1) return hn::Set(Halves(), entries[*places]);
  auto found = hn::Zero(Halves());
#pragma GCC unroll 8
  for (size_t i = 0; i < key_lanes; ++i) found = hn::InsertLane(found, i, entries[places[i]]);
  return found;
}

template <bool is_l1>
HWY_INLINE hn::Vec<Floats> overlap_of(const KeyTable& query, const uint16_t* places,
                                      const SparseCode& code, float scale) {
  const Floats d;
  const Halves d16;
  const hn::RebindToSigned<Floats> d32;
  auto sum = hn::Zero(d);
#pragma GCC unroll 8
  for (size_t i = 0; i < slot_nonzeros; i += key_lanes) {
    const auto tags = hn::Mul(hn::LoadU(d16, code.keys + i),
                              hn::Set(d16, static_cast<uint16_t>(query.multiplier << 8)));
    const auto entry = hn::Xor(look_up(query.entries.data(), places + i), tags);
    const auto own = hn::IfThenElseZero(hn::Eq(hn::ShiftRight<8>(entry), hn::Zero(d16)), entry);
    const auto x = hn::ConvertTo(d, hn::PromoteTo(d32, own));
    const auto y = hn::ConvertTo(
        d, hn::PromoteTo(d32, hn::LoadU(hn::Rebind<uint8_t, Floats>(), code.magnitudes + i)));
    sum = is_l1 ? hn::Add(sum, hn::Min(hn::Mul(x, hn::Set(d, query.scale)),
                                       hn::Mul(y, hn::Set(d, scale))))
                : hn::MulAdd(x, y, sum);
  }
  return is_l1 ? sum : hn::Mul(sum, hn::Set(d, scale * query.scale));
}

template <bool is_l1>
HWY_INLINE size_t overlap_slots_as(const KeyTable& query, const EncodedRows& rows,
                                   const void* upcoming, SlotRun* out) {
  constexpr size_t at_once = 16;
  const hn::CappedTag<uint16_t, slot_nonzeros> d;
  const auto* codes = reinterpret_cast<const SparseCode*>(rows.codes);
  const auto* headers = reinterpret_cast<const SparseHeader*>(rows.headers);
  const auto multiplier = hn::Set(d, query.multiplier);
  const int shift = query.shift;
  uint16_t places[at_once][slot_nonzeros];
  // Of the runs that end among these slots, and of the next.
  Held<hn::Vec<Floats>> sums[at_once + 1];
  auto sum = hn::Zero(Floats());
  size_t done = 0;
  out[0].first = 0;
  for (size_t first = 0; first < rows.count; first += at_once) {
    const size_t end = std::min(rows.count, first + at_once);
    for (size_t slot = first; slot < end; ++slot) {
      for (size_t i = 0; i < slot_nonzeros; i += hn::MaxLanes(d)) {
        const auto products = hn::Mul(hn::LoadU(d, codes[slot].keys + i), multiplier);
        hn::StoreU(hn::ShiftRightSame(products, shift), d, places[slot - first] + i);
      }
    }
    // With no branch, since the rows' lengths cannot be predicted.
    size_t ended = 0;
    for (size_t slot = first; slot < end; ++slot) {
      sums[ended] = sum;
      out[done + ended + 1].first = static_cast<uint32_t>(slot);
      ended += is_later_slot(headers[slot]) ? 0 : 1;
      sum = hn::IfThenElseZero(hn::Lt(hn::Set(Floats(), headers[slot].size), hn::Zero(Floats())),
                               sum);
      __builtin_prefetch(static_cast<const char*>(upcoming) + slot * sizeof *codes);
      __builtin_prefetch(static_cast<const char*>(upcoming) + slot * sizeof *codes + 64);
      sum = hn::Add(
          sum, overlap_of<is_l1>(query, places[slot - first], codes[slot], headers[slot].scale));
    }
    for (size_t i = 0; i < ended; ++i)
      out[done++].overlap = hn::GetLane(hn::SumOfLanes(Floats(), hn::Vec<Floats>{sums[i]}));
  }
  out[done].overlap = hn::GetLane(hn::SumOfLanes(Floats(), sum));
  return done + 1;
}

size_t overlap_slots(const KeyTable& query, const EncodedRows& rows, const void* upcoming,
                     SlotRun* out) {
  if (query.metric == Metric::l1) return overlap_slots_as<true>(query, rows, upcoming, out);
  return overlap_slots_as<false>(query, rows, upcoming, out);
}

template <bool is_l1>
HWY_INLINE void add_terms_as(std::span<const ColumnTerm> terms, float* sums) {
  constexpr size_t vectors = 6;
  const hn::CappedTag<float, 16> d;
  constexpr size_t lanes = hn::MaxLanes(d);
  for (size_t first = 0; first < sparse_group; first += vectors * lanes) {
    Held<hn::Vec<decltype(d)>> totals[vectors];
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

size_t overlaps(const KeyTable& query, const EncodedRows& rows, const void* upcoming,
                SlotRun* out) {
  return HWY_DYNAMIC_DISPATCH(overlap_slots)(query, rows, upcoming, out);
}

void add_columns(Metric metric, std::span<const ColumnTerm> terms, float* sums) {
  HWY_DYNAMIC_DISPATCH(add_terms)(metric, terms, sums);
}

}  // namespace pgexact::simd
#endif
