#include "simd/elements.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/elements.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {

// Magnitudes order like their bit patterns, with infinity and NaN on top, so an integer maximum
// needs no separate test for them.
template <class T>
HWY_INLINE double any_magnitude(const T* values, size_t count) {
  using Bits = hwy::MakeSigned<T>;
  const hn::ScalableTag<T> d;
  const hn::ScalableTag<Bits> di;
  const size_t lanes = hn::Lanes(d);
  auto even = hn::Zero(di);
  auto odd = hn::Zero(di);
  size_t i = 0;
  for (; i + 2 * lanes <= count; i += 2 * lanes) {
    even = hn::Max(even, hn::BitCast(di, hn::Abs(hn::LoadU(d, values + i))));
    odd = hn::Max(odd, hn::BitCast(di, hn::Abs(hn::LoadU(d, values + i + lanes))));
  }
  Bits largest = hn::GetLane(hn::MaxOfLanes(di, hn::Max(even, odd)));
  for (; i < count; ++i) largest = std::max(largest, std::bit_cast<Bits>(std::abs(values[i])));
  return std::bit_cast<T>(largest);
}

double magnitude_narrow(const float* values, size_t count) { return any_magnitude(values, count); }
double magnitude_wide(const double* values, size_t count) { return any_magnitude(values, count); }

template <class D>
HWY_INLINE size_t widen_from(D d, size_t i, const uint16_t* halves, size_t count, float* out) {
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    const auto bits = hn::LoadU(hn::Rebind<uint16_t, D>(), halves + i);
    hn::StoreU(hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), bits)), d, out + i);
  }
  return i;
}

void widen(const uint16_t* halves, size_t count, float* out) {
  const size_t done = widen_from(hn::ScalableTag<float>(), 0, halves, count, out);
  widen_from(hn::CappedTag<float, 1>(), done, halves, count, out);
}

template <class T>
HWY_INLINE void add_any(const T* values, size_t count, double* sums) {
  size_t i = 0;
  for (; i + double_lanes <= count; i += double_lanes) {
    hn::StoreU(hn::Add(load_wide(sums + i), load_wide(values + i)), Doubles(), sums + i);
  }
  for (; i < count; ++i) sums[i] += values[i];
}

void add_narrow(const float* values, size_t count, double* sums) { add_any(values, count, sums); }
void add_wide(const double* values, size_t count, double* sums) { add_any(values, count, sums); }

template <class T>
HWY_INLINE Spread shift_any(const T* values, double factor, std::span<const double> centre,
                            double amount, double* out) {
  const Doubles d;
  DoubleVec largest = hn::Zero(d);
  DoubleVec squares = hn::Zero(d);
  DoubleVec given_squares = hn::Zero(d);
  size_t i = 0;
  for (; i + double_lanes <= centre.size(); i += double_lanes) {
    const DoubleVec given = load_wide(values + i);
    given_squares = hn::MulAdd(given, given, given_squares);
    const DoubleVec scaled = hn::Mul(given, hn::Set(d, factor));
    const DoubleVec value = hn::NegMulAdd(load_wide(&centre[i]), hn::Set(d, amount), scaled);
    hn::StoreU(value, d, out + i);
    largest = hn::Max(largest, hn::Abs(value));
    squares = hn::MulAdd(value, value, squares);
  }
  Spread spread{hn::GetLane(hn::MaxOfLanes(d, largest)), hn::GetLane(hn::SumOfLanes(d, squares)),
                hn::GetLane(hn::SumOfLanes(d, given_squares))};
  for (; i < centre.size(); ++i) {
    const double given = values[i];
    out[i] = given * factor - centre[i] * amount;
    spread = {std::max(spread.largest, std::abs(out[i])), spread.squares + out[i] * out[i],
              spread.given_squares + given * given};
  }
  return spread;
}

Spread shift_narrow(const float* values, double factor, std::span<const double> centre,
                    double amount, double* out) {
  return shift_any(values, factor, centre, amount, out);
}
Spread shift_wide(const double* values, double factor, std::span<const double> centre,
                  double amount, double* out) {
  return shift_any(values, factor, centre, amount, out);
}

Rounding round_values(const double* values, size_t count, double scale, int16_t* codes) {
  const Doubles d;
  const hn::Rebind<uint16_t, Doubles> d16;
  // Adding this rounds to a whole number, and leaves that in the sum's lowest bits.
  const DoubleVec rounder = hn::Set(d, 0x1.8p52);
  const double inverse = 1 / scale;
  DoubleVec code_squares = hn::Zero(d);
  DoubleVec error_squares = hn::Zero(d);
  size_t i = 0;
  for (; i + double_lanes <= count; i += double_lanes) {
    const DoubleVec value = load_wide(values + i);
    const DoubleVec rounded = hn::Add(hn::Mul(value, hn::Set(d, inverse)), rounder);
    const DoubleVec code = hn::Sub(rounded, rounder);
    const DoubleVec error = hn::NegMulAdd(code, hn::Set(d, scale), value);
    code_squares = hn::MulAdd(code, code, code_squares);
    error_squares = hn::MulAdd(error, error, error_squares);
    const auto bits = hn::BitCast(hn::RebindToUnsigned<Doubles>(), rounded);
    hn::StoreU(hn::TruncateTo(d16, bits), d16, reinterpret_cast<uint16_t*>(codes + i));
  }
  Rounding rounding{hn::GetLane(hn::SumOfLanes(d, code_squares)),
                    hn::GetLane(hn::SumOfLanes(d, error_squares))};
  for (; i < count; ++i) {
    const double code = std::nearbyint(values[i] * inverse);
    const double error = values[i] - code * scale;
    rounding.code_squares += code * code;
    rounding.error_squares += error * error;
    codes[i] = static_cast<int16_t>(code);
  }
  return rounding;
}

}  // namespace pgexact::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pgexact::simd {

HWY_EXPORT(magnitude_narrow);
HWY_EXPORT(magnitude_wide);
HWY_EXPORT(widen);
HWY_EXPORT(add_narrow);
HWY_EXPORT(add_wide);
HWY_EXPORT(shift_narrow);
HWY_EXPORT(shift_wide);
HWY_EXPORT(round_values);

double max_magnitude(const float* values, size_t count) {
  return HWY_DYNAMIC_DISPATCH(magnitude_narrow)(values, count);
}
double max_magnitude(const double* values, size_t count) {
  return HWY_DYNAMIC_DISPATCH(magnitude_wide)(values, count);
}
void widen_halves(const uint16_t* halves, size_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(widen)(halves, count, out);
}
void add(const float* values, size_t count, double* sums) {
  HWY_DYNAMIC_DISPATCH(add_narrow)(values, count, sums);
}
void add(const double* values, size_t count, double* sums) {
  HWY_DYNAMIC_DISPATCH(add_wide)(values, count, sums);
}
Spread shift(const float* values, double factor, std::span<const double> centre, double amount,
             double* out) {
  return HWY_DYNAMIC_DISPATCH(shift_narrow)(values, factor, centre, amount, out);
}
Spread shift(const double* values, double factor, std::span<const double> centre, double amount,
             double* out) {
  return HWY_DYNAMIC_DISPATCH(shift_wide)(values, factor, centre, amount, out);
}
Rounding round_to_codes(const double* values, size_t count, double scale, int16_t* codes) {
  return HWY_DYNAMIC_DISPATCH(round_values)(values, count, scale, codes);
}

}  // namespace pgexact::simd
#endif
