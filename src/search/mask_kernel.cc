// Looks scattered slots up in a mask, a vector at a time.
#include "search/request.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "search/mask_kernel.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

uint64_t look_up_slots(const SlotMask& mask, std::span<const uint32_t> slots) {
  const hn::CappedTag<uint32_t, 16> d;
  const hn::RebindToSigned<decltype(d)> indexes;
  constexpr size_t lanes = hn::MaxLanes(d);
  const auto words = hn::Set(indexes, static_cast<int32_t>(mask.words.size()));
  uint64_t kept = 0;
  size_t i = 0;
  for (; i + lanes <= slots.size(); i += lanes) {
    const auto some = hn::LoadU(d, &slots[i]);
    const auto places = hn::BitCast(indexes, hn::ShiftRight<5>(some));
    const auto inside = hn::Lt(places, words);
    const auto found = hn::IfThenElseZero(
        hn::RebindMask(d, inside),
        hn::GatherIndex(d, mask.words.data(), hn::IfThenElseZero(inside, places)));
    const auto bits = hn::And(hn::Shr(found, hn::And(some, hn::Set(d, 31))), hn::Set(d, 1));
    uint8_t bytes[8] = {};
    hn::StoreMaskBits(d, hn::Eq(bits, hn::Zero(d)), bytes);
    kept |= (uint64_t{bytes[0]} | uint64_t{bytes[1]} << 8) << i;
  }
  for (; i < slots.size(); ++i) kept |= uint64_t{!mask.leaves_out(slots[i])} << i;
  return kept;
}

}  // namespace pgexact::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pgexact::simd {

HWY_EXPORT(look_up_slots);

uint64_t kept_slots(const SlotMask& mask, std::span<const uint32_t> slots) {
  return HWY_DYNAMIC_DISPATCH(look_up_slots)(mask, slots);
}

}  // namespace pgexact::simd
#endif
