// A sparse query's magnitudes, in a table that is small enough to stay in the L1 cache.
//
// A key is multiplied by an odd number, which loses nothing. The product's high bits choose an
// entry, and the entry has its low byte, so a key that the query lacks is always told apart.
#pragma once

#include <vector>

#include "codec/sparse/formulas.h"

namespace pgexact {

struct KeyTable {
  // Takes the smallest size at which it finds a multiplier that gives each key an entry of its own.
  explicit KeyTable(const SparseQuery& query);

  float scale;
  float size;
  Metric metric;
  uint16_t multiplier = 1;
  int shift = 5;                  // from a product to its entry
  std::vector<uint16_t> entries;  // the product's low byte, above the magnitude
};

}  // namespace pgexact
