// Ranges of consecutive numbers, and rounding to whole multiples. Nothing here checks for overflow,
// so check a Range from another process before using it.
#pragma once

#include <algorithm>
#include <cstddef>

namespace pgexact {

constexpr size_t divide_up(size_t value, size_t by) { return (value + by - 1) / by; }
constexpr size_t round_up(size_t value, size_t to) { return divide_up(value, to) * to; }

struct Range {
  size_t first = 0;
  size_t count = 0;

  constexpr size_t end() const { return first + count; }
  constexpr bool contains(size_t number) const { return number - first < count; }

  // The numbers that are in both. An empty result still starts inside `other` or at its end.
  Range within(Range other) const {
    const size_t start = std::clamp(first, other.first, other.end());
    return {start, std::clamp(end(), other.first, other.end()) - start};
  }
};

}  // namespace pgexact
