// A table row's address, for the code that cannot see PostgreSQL's headers.
#pragma once

#include <cstdint>

namespace pgexact {

// Laid out as ItemPointerData is. Part of the index's page format.
struct Tid {
  uint16_t block_high;
  uint16_t block_low;
  uint16_t position;  // 0 if there is no row

  bool used() const { return position != 0; }
  bool operator==(const Tid&) const = default;
};

}  // namespace pgexact
