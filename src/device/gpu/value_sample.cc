#include "device/gpu/value_sample.h"

#include <bit>

namespace pgexact {

void ValueSample::grow(size_t slots) {
  while (slots_.size() * stretch_slots_ < slots) {
    if (slots_.size() == most_slots) merge_stretches();
    add_stretch();
  }
}

// Its slot is free, since it lies past the end that the part had.
void ValueSample::add_stretch() {
  for (size_t column = 0; column < columns_; ++column)
    values_[column * most_slots + slots_.size()] = no_value;
  slots_.push_back(
      static_cast<uint32_t>(slots_.size() * stretch_slots_ + random_() % stretch_slots_));
}

// Each pair becomes one stretch, which keeps the slot of either.
void ValueSample::merge_stretches() {
  for (size_t i = 0; i < most_slots / 2; ++i) {
    const size_t chosen = 2 * i + random_() % 2;
    slots_[i] = slots_[chosen];
    for (size_t column = 0; column < columns_; ++column)
      values_[column * most_slots + i] = values_[column * most_slots + chosen];
  }
  slots_.resize(most_slots / 2);
  stretch_slots_ *= 2;
}

void ValueSample::write(std::span<const uint32_t> slots, std::span<const uint64_t> values) {
  const int shift = std::countr_zero(stretch_slots_);
  for (size_t i = 0; i < slots.size(); ++i) {
    const size_t stretch = slots[i] >> shift;
    if (slots_[stretch] != slots[i]) continue;
    for (size_t column = 0; column < columns_; ++column)
      values_[column * most_slots + stretch] = values[i * columns_ + column];
  }
}

double ValueSample::share_kept(const Sieve& sieve) const {
  int kept = 0;
  for (size_t first = 0; first < slots_.size(); first += 64) {
    kept += std::popcount(simd::sift(
        sieve, {&values_[first], most_slots, std::min<size_t>(64, slots_.size() - first)}));
  }
  return kept / static_cast<double>(slots_.size());
}

}  // namespace pgexact
