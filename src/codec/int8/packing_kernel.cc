#include "codec/int8/packing_kernel.h"

#include <array>
#include <cmath>

#include "simd/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codec/int8/packing_kernel.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/byte_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// The sums of a run's two groups, of its values or of their squares.
template <bool squared, class T>
HWY_INLINE std::array<T, 2> group_sums(const T* run) {
  constexpr size_t width = 8;
  const hn::CappedTag<T, width> d;
  T sums[width];
  for (size_t lane = 0; lane < width; lane += hn::Lanes(d)) {
    auto sum = hn::Zero(d);
    for (size_t i = lane; i < run_dims; i += width) {
      const auto values = hn::LoadU(d, run + i);
      sum = hn::Add(sum, squared ? hn::Mul(values, values) : values);
    }
    hn::StoreU(sum, d, sums + lane);
  }
  return {static_cast<T>(sums[0] + sums[1] + sums[4] + sums[5]),
          static_cast<T>(sums[2] + sums[3] + sums[6] + sums[7])};
}

HWY_INLINE void narrow_run(const int16_t* codes, uint16_t raise, uint8_t* bytes) {
  const hn::CappedTag<uint16_t, run_dims> d;
  const hn::Rebind<uint8_t, decltype(d)> d8;
  for (size_t i = 0; i < run_dims; i += hn::Lanes(d)) {
    const auto wide = hn::LoadU(d, reinterpret_cast<const uint16_t*>(codes + i));
    hn::StoreU(hn::TruncateTo(d8, hn::Add(wide, hn::Set(d, raise))), d8, bytes + i);
  }
}

Packing quickest_packing() {
#if PGEXACT_MAY_HAVE_BYTE_DOTS
  if (has_byte_dots()) return Packing::vnni;
#endif
  return Packing::int8;
}

void pack_query_bytes(Packing packing, const int16_t* codes, size_t dims, int16_t* to) {
  for (size_t first = 0; first < dims; first += run_dims, to += run_dims / 2) {
    if (packing == Packing::int8) {
      // These may wrap.
      for (const int16_t sum : group_sums<false>(codes + first))
        *to++ = static_cast<int16_t>(-128 * sum);
    }
    narrow_run(codes + first, 0, reinterpret_cast<uint8_t*>(to));
  }
}

void pack_row_bytes(Packing packing, const int16_t* codes, size_t dims, int16_t* to) {
  for (size_t first = 0; first < dims; first += run_dims) {
    if (packing == Packing::int8) to += 2 * panel_rows;
    uint8_t bytes[run_dims];
    narrow_run(codes + first, PGEXACT_MAY_HAVE_SDOT && packing == Packing::vnni ? 0 : 128, bytes);
    for (size_t i = 0; i < run_dims; i += 4, to += 2 * panel_rows) std::memcpy(to, bytes + i, 4);
  }
}

double group_norm(const double* values, size_t dims) {
  double largest = 0;
  for (size_t first = 0; first < dims; first += run_dims) {
    const std::array<double, 2> squares = group_sums<true>(values + first);
    largest = std::max(largest, std::max(squares[0], squares[1]));
  }
  return std::sqrt(largest);
}

}  // namespace pgexact::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pgexact::simd {

HWY_EXPORT(pack_query_bytes);
HWY_EXPORT(pack_row_bytes);
HWY_EXPORT(group_norm);
HWY_EXPORT(quickest_packing);

Packing byte_packing() { return HWY_DYNAMIC_DISPATCH(quickest_packing)(); }

void pack_query(Packing packing, const int16_t* codes, size_t dims, int16_t* to) {
  if (packing != Packing::int16)
    return HWY_DYNAMIC_DISPATCH(pack_query_bytes)(packing, codes, dims, to);
  std::copy_n(codes, packed_size(packing, dims), to);
}

void pack_row(Packing packing, const int16_t* codes, size_t dims, int16_t* to) {
  if (packing != Packing::int16)
    return HWY_DYNAMIC_DISPATCH(pack_row_bytes)(packing, codes, dims, to);
  store_in_panel(codes, dims, to);
}

double largest_group_norm(const double* values, size_t dims) {
  return HWY_DYNAMIC_DISPATCH(group_norm)(values, dims);
}

}  // namespace pgexact::simd
#endif
