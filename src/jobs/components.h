// Connected components of items numbered from 0: a union-find of four bytes an item, for up to 2³²
// items. Even root() writes, so it is for one thread.
#pragma once

#include <cstdint>
#include <numeric>
#include <vector>

namespace pgexact {

class Components {
 public:
  explicit Components(size_t items) : parents_(items) {
    std::iota(parents_.begin(), parents_.end(), 0U);
  }

  // The component's first item.
  uint32_t root(size_t item) {
    while (parents_[item] != item) item = parents_[item] = parents_[parents_[item]];
    return static_cast<uint32_t>(item);
  }

  void connect(size_t a, size_t b) {
    const uint32_t first = root(a);
    const uint32_t second = root(b);
    parents_[std::max(first, second)] = std::min(first, second);
  }

 private:
  std::vector<uint32_t> parents_;
};

}  // namespace pgexact
