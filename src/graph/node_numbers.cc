#include "graph/node_numbers.h"

#include <algorithm>
#include <bit>

namespace pgexact {
namespace {

constexpr size_t names_ahead = 24;

}  // namespace

// The golden ratio spreads runs of names, and any other even steps, with next to no collision.
size_t NodeNumbers::home_of(int64_t name) const {
  return static_cast<uint64_t>(name) * 0x9e3779b97f4a7c15U >> (64 - bits_);
}

// Makes an empty entry if there is none.
inline uint32_t& NodeNumbers::number_of(int64_t name) {
  if (is_small(name)) return small_[static_cast<size_t>(name)];
  size_t at = home_of(name);
  while (buckets_[at].name != name && buckets_[at].number != empty)
    at = (at + 1) & (buckets_.size() - 1);
  if (buckets_[at].number == empty) {
    buckets_[at].name = name;
    ++hashed_;
  }
  return buckets_[at].number;
}

inline void NodeNumbers::prefetch(int64_t name) const {
  if (is_small(name)) return __builtin_prefetch(&small_[static_cast<size_t>(name)]);
  __builtin_prefetch(&buckets_[home_of(name)]);
}

void NodeNumbers::make_room(size_t more) {
  const size_t small = std::bit_ceil(2 * (names_.size() + more));
  if (2 * (hashed_ + more) < buckets_.size() && (hashed_ == 0 || small <= small_.size())) return;
  small_.assign(std::max(small, small_.size()), empty);
  const auto large = std::ranges::count_if(names_, [&](int64_t name) { return !is_small(name); });
  bits_ = static_cast<int>(std::bit_width(2 * (static_cast<size_t>(large) + more) + 1));
  buckets_.assign(size_t{1} << bits_, {0, empty});
  hashed_ = 0;
  for (size_t i = 0; i < names_.size(); ++i) {
    if (i % 65536 == 0) pause_();
    prefetch(names_[std::min(i + names_ahead, names_.size() - 1)]);
    number_of(names_[i]) = static_cast<uint32_t>(i);
  }
}

void NodeNumbers::look_up(std::span<const int64_t> names, uint32_t* numbers) {
  make_room(names.size());
  // Most names are known, and a loop that waits for no load finds them soonest.
  const std::span<const uint32_t> small = small_;
  for (size_t i = 0; i < names.size(); ++i) {
    const auto place = static_cast<uint64_t>(names[i]);
    numbers[i] = place < small.size() ? small[place] : empty;
  }
  for (size_t i = 0; i < names.size(); ++i) {
    if (numbers[i] != empty) continue;
    if (i + names_ahead < names.size()) prefetch(names[i + names_ahead]);
    uint32_t& number = number_of(names[i]);
    if (number == empty) {
      number = static_cast<uint32_t>(names_.size());
      names_.push_back(names[i]);
    }
    numbers[i] = number;
  }
}

}  // namespace pgexact
