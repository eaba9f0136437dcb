#include "extension/index/search/sifted_slots.h"

namespace pgexact::index {
namespace {

constexpr size_t word_slots = SlotMask::word_slots;

}  // namespace

SiftedSlots::SiftedSlots(const IndexReader& index, std::span<const Segment> segments,
                         const Sieve& sieve, SlotMask mask)
    : by_values_(sieve), words_(index.slots() / word_slots + 3) {
  if (by_values_.steps.back().kind == sieve_rows) {
    const SieveStep& step = by_values_.steps.back();
    listed_ = by_values_.words.subspan(step.first, step.count);
    by_values_.steps = by_values_.steps.first(by_values_.steps.size() - 1);
  }
  if (!by_values_.empty()) {
    std::ranges::fill(words_, UINT32_MAX);
    for (const Segment& segment : segments)
      index.read_values(segment, std::bind_front(&SiftedSlots::sift, this));
  }
  for (size_t i = 0; i < std::min(words_.size(), mask.words.size()); ++i)
    words_[i] |= mask.words[i];
}

void SiftedSlots::drop_unlisted(const StoredRows& stored) {
  for (size_t row = 0; !listed_.empty() && row < stored.rows.count; ++row) {
    const size_t slot = stored.first_slot + row;
    const bool kept = may_be_listed(listed_.data(), static_cast<uint32_t>(listed_.size()),
                                    value_of(stored.tids[row]));
    words_[slot / word_slots] |= uint32_t{!kept} << slot % word_slots;
  }
}

void SiftedSlots::sift(size_t first_slot, const SlotValues& stored) {
  for (size_t done = 0; done < stored.count; done += 64) {
    const size_t slot = first_slot + done;
    const uint64_t kept = simd::sift(by_values_, {stored.values + done, stored.stride,
                                                  std::min<size_t>(64, stored.count - done)});
    uint32_t* word = &words_[slot / word_slots];
    word[0] &= ~static_cast<uint32_t>(kept << slot % word_slots);
    word[1] &= ~static_cast<uint32_t>(kept >> (word_slots - slot % word_slots));
    word[2] &= ~static_cast<uint32_t>(kept >> word_slots >> (word_slots - slot % word_slots));
  }
}

}  // namespace pgexact::index
