#include "codec/sparse/key_table.h"

#include <algorithm>

namespace pgexact {

KeyTable::KeyTable(const SparseQuery& query)
    : scale(query.scale), size(query.size), metric(query.metric) {
  constexpr size_t all_keys = sizeof query.magnitudes;
  constexpr int tries = 100;
  std::vector<uint16_t> keys;
  for (size_t first = 0; first < all_keys; first += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, query.magnitudes + first, sizeof word);
    for (size_t key = first; word != 0 && key < first + sizeof word; ++key) {
      if (query.magnitudes[key] != 0) keys.push_back(static_cast<uint16_t>(key));
    }
  }
  const auto product_of = [&](uint16_t key) {
    return static_cast<uint16_t>(uint32_t{key} * multiplier);
  };
  const auto is_placed = [&](uint16_t key) {
    uint16_t& entry = entries[product_of(key) >> shift];
    if (entry != 0 && shift > 0) return false;
    entry = static_cast<uint16_t>(product_of(key) << 8 | query.magnitudes[key]);
    return true;
  };
  // With n keys in m entries, a try succeeds once in exp(n² / 2m).
  while (shift > 0 && keys.size() * keys.size() > 9 * (all_keys >> shift)) --shift;
  for (;; --shift) {
    entries.assign(all_keys >> shift, 0);
    for (int i = 0; i < tries; ++i, multiplier += 40502) {
      const auto clash = std::ranges::find_if_not(keys, is_placed);
      if (clash == keys.end()) return;
      std::for_each(keys.begin(), clash,
                    [&](uint16_t key) { entries[product_of(key) >> shift] = 0; });
    }
  }
}

}  // namespace pgexact
