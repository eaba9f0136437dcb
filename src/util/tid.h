// A table row's address, for the code that cannot see PostgreSQL's headers. It is laid out as
// ItemPointerData is, and is part of the index's page format.
#pragma once

#include <cstdint>

namespace pgexact {

struct Tid {
  uint16_t block_high;
  uint16_t block_low;
  uint16_t position;  // 0 if there is no row

  bool used() const { return position != 0; }
  bool operator==(const Tid&) const = default;
};

}  // namespace pgexact
