#include "codec/bits/subset_kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codec/bits/subset_kernel.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/held-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Words = hn::CappedTag<uint64_t, strip_rows / 64>;
constexpr size_t lanes = hn::MaxLanes(Words());
constexpr size_t vectors = strip_rows / 64 / lanes;

// Swaps the off-diagonal quarters of each square, from the largest squares to the smallest.
void transpose(std::span<RowBitmap, 64> block) {
  const Words d;
  uint64_t low = 0xffffffff;
  for (int half = 32; half > 0; half /= 2, low ^= low << half) {
    for (int first = 0; first < 64; first = (first + half + 1) & ~half) {
      for (size_t i = 0; i < vectors; ++i) {
        uint64_t* upper = &block[first][i * lanes];
        uint64_t* lower = &block[first + half][i * lanes];
        const auto a = hn::LoadU(d, upper);
        const auto b = hn::LoadU(d, lower);
        const auto swapped = hn::And(hn::Xor(hn::ShiftRightSame(a, half), b), hn::Set(d, low));
        hn::StoreU(hn::Xor(a, hn::ShiftLeftSame(swapped, half)), d, upper);
        hn::StoreU(hn::Xor(b, swapped), d, lower);
      }
    }
  }
}

bool intersect(const RowBitmap* strip, std::span<const uint32_t> bits, RowBitmap& out) {
  constexpr size_t bits_per_test = 8;
  const Words d;
  Held<hn::Vec<Words>> left[vectors];
  for (auto& some : left) some = hn::Set(d, UINT64_MAX);
  for (size_t first = 0; first < bits.size(); first += bits_per_test) {
    for (const uint32_t bit : bits.subspan(first, std::min(bits_per_test, bits.size() - first))) {
      for (size_t i = 0; i < vectors; ++i)
        left[i] = hn::And(left[i], hn::LoadU(d, &strip[bit][i * lanes]));
    }
    auto any = left[0];
    for (const auto& some : left) any = hn::Or(any, some);
    if (hn::AllTrue(d, hn::Eq(any, hn::Zero(d)))) return false;
  }
  for (size_t i = 0; i < vectors; ++i) hn::StoreU(left[i], d, &out[i * lanes]);
  return true;
}

}  // namespace pgexact::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pgexact::simd {

HWY_EXPORT(transpose);
HWY_EXPORT(intersect);

void transpose_bits(std::span<RowBitmap, 64> block) { HWY_DYNAMIC_DISPATCH(transpose)(block); }

bool rows_with_all(const RowBitmap* strip, std::span<const uint32_t> bits, RowBitmap& out) {
  return HWY_DYNAMIC_DISPATCH(intersect)(strip, bits, out);
}

}  // namespace pgexact::simd
#endif
