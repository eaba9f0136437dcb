// A set of slots from a range of them, as a bitmap that knows its size.
#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "util/range.h"

namespace pgexact {

class SlotSet {
 public:
  // Empty. It has room for the slots of this range.
  explicit SlotSet(Range room = {}) : first_word_(room.first / 64) { grow(room.end()); }

  // Makes room for the slots up to this end.
  void grow(size_t end) { words_.resize(divide_up(end, 64) - first_word_); }

  size_t size() const { return size_; }
  size_t bytes() const { return words_.size() * sizeof(uint64_t); }

  // For any slot, in its room or not.
  bool contains(size_t slot) const {
    const size_t word = slot / 64 - first_word_;
    return word < words_.size() && (words_[word] >> slot % 64 & 1) != 0;
  }
  void erase(size_t slot) {
    if (contains(slot)) flip(slot, -1);
  }
  // For a slot that it has room for.
  void insert(size_t slot) {
    if (!contains(slot)) flip(slot, 1);
  }

  // The same for all the slots of another set.
  void erase(const SlotSet& other) {
    for_each_word(other.room(), [&](size_t word, uint64_t bits) {
      store(word, bits & ~other.words_[word - other.first_word_]);
    });
  }
  // Only for those of its slots that are in the range.
  void insert(const SlotSet& other, Range slots) {
    other.for_each_word(slots.within(room()), [&](size_t word, uint64_t bits) {
      store(word, bits | words_[word - first_word_]);
    });
  }

  size_t count_in(Range slots) const {
    size_t count = 0;
    for_each_word(slots, [&](size_t /*word*/, uint64_t bits) { count += count_of(bits); });
    return count;
  }

  // Its slots in order.
  std::vector<uint32_t> list() const {
    std::vector<uint32_t> slots;
    slots.reserve(size_);
    for_each_word(room(), [&](size_t word, uint64_t bits) {
      for (; bits != 0; bits &= bits - 1)
        slots.push_back(static_cast<uint32_t>(64 * word) + std::countr_zero(bits));
    });
    return slots;
  }

  // The shortest range that has its first `count` slots, or all if it has fewer.
  Range span(size_t count = SIZE_MAX) const {
    Range found;
    for_each_word(room(), [&](size_t word, uint64_t bits) {
      if (count == 0) return;
      if (found.count == 0) found.first = 64 * word + static_cast<size_t>(std::countr_zero(bits));
      while (count_of(bits) > count) bits ^= std::bit_floor(bits);
      count -= count_of(bits);
      found.count = 64 * word + static_cast<size_t>(std::bit_width(bits)) - found.first;
    });
    return found;
  }

 private:
  static size_t count_of(uint64_t bits) { return static_cast<size_t>(std::popcount(bits)); }

  Range room() const { return {64 * first_word_, 64 * words_.size()}; }

  void flip(size_t slot, int change) {
    words_[slot / 64 - first_word_] ^= uint64_t{1} << slot % 64;
    size_ += static_cast<size_t>(change);
  }

  void store(size_t word, uint64_t bits) {
    size_ += count_of(bits) - count_of(words_[word - first_word_]);
    words_[word - first_word_] = bits;
  }

  // Visits each word that has any of its slots in the range, with the bits of those.
  template <class Visit>
  void for_each_word(Range slots, const Visit& visit) const {
    slots = slots.within(room());
    for (size_t word = slots.first / 64; 64 * word < slots.end(); ++word) {
      uint64_t bits = words_[word - first_word_];
      if (64 * word < slots.first) bits &= UINT64_MAX << slots.first % 64;
      if (64 * word + 64 > slots.end()) bits &= ~(UINT64_MAX << slots.end() % 64);
      if (bits != 0) visit(word, bits);
    }
  }

  size_t first_word_;
  std::vector<uint64_t> words_;
  size_t size_ = 0;
};

}  // namespace pgexact
