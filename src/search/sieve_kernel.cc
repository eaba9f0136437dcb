// Runs a sieve on 64 slots at a time.
#include "search/sieve.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "search/sieve_kernel.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Words = hn::CappedTag<uint64_t, 8>;

// A bit for each of 64 values.
template <class Test>
HWY_INLINE uint64_t bits_where(const uint64_t* values, const Test& test) {
  constexpr size_t lanes = hn::MaxLanes(Words());
  uint64_t bits = 0;
#pragma GCC unroll 16
  for (size_t i = 0; i < 64; i += lanes) {
    uint8_t bytes[8] = {};
    hn::StoreMaskBits(Words(), test(hn::LoadU(Words(), values + i)), bytes);
    bits |= uint64_t{bytes[0]} << i;
  }
  return bits;
}

// The kind is a constant, so that the loop is compiled for it alone.
template <uint32_t kind>
HWY_INLINE uint64_t one_by_one(SieveStep step, const uint64_t* words,
                               std::span<const uint64_t> values) {
  step.kind = kind;
  uint64_t bits = 0;
  for (size_t i = values.size(); i-- > 0;)
    bits = 2 * bits + uint64_t{step_keeps(step, words, values[i])};
  return bits;
}

HWY_INLINE uint64_t run_step(const SieveStep& step, const uint64_t* words,
                             std::span<const uint64_t> values) {
  const Words d;
  if (step.kind == sieve_set) return one_by_one<sieve_set>(step, words, values);
  if (step.kind == sieve_rows) return one_by_one<sieve_rows>(step, words, values);
  uint64_t kept = 0;
  if (step.kind == sieve_bits) {
    if (values.size() < 64) return one_by_one<sieve_bits>(step, words, values);
    for (const uint64_t word : std::span(words, step.count)) {
      const auto wanted = hn::Set(d, word);
      kept |= bits_where(values.data(), [&](auto value) HWY_ATTR {
        return hn::Eq(hn::And(value, wanted), wanted);
      });
    }
    return kept;
  }
  if (values.size() < 64) return one_by_one<sieve_ranges>(step, words, values);
  for (size_t i = 0; i < step.count; i += 2) {
    if (words[i] > words[i + 1]) continue;
    const auto least = hn::Set(d, words[i]);
    const auto width = hn::Set(d, words[i + 1] - words[i]);
    kept |= ~bits_where(values.data(),
                        [&](auto value) HWY_ATTR { return hn::Lt(width, hn::Sub(value, least)); });
  }
  return kept;
}

uint64_t sift_slots(const Sieve& sieve, const SlotValues& slots) {
  uint64_t stack[max_sieve_steps + 1];
  uint64_t* top = stack;
  *top = ~uint64_t{0} >> (64 - slots.count);
  for (const SieveStep& step : sieve.steps) {
    if (step.kind == sieve_both || step.kind == sieve_either) {
      --top;
      *top = step.kind == sieve_both ? top[0] & top[1] : top[0] | top[1];
    } else {
      *++top = run_step(step, sieve.words.data() + step.first,
                        {slots.values + step.column * slots.stride, slots.count});
    }
  }
  for (; top > stack; --top) stack[0] &= *top;
  return stack[0];
}

}  // namespace pgexact::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pgexact::simd {

HWY_EXPORT(sift_slots);

uint64_t sift(const Sieve& sieve, const SlotValues& slots) {
  return HWY_DYNAMIC_DISPATCH(sift_slots)(sieve, slots);
}

}  // namespace pgexact::simd
#endif
