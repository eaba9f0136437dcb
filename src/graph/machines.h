// State machines, and a table of transitions as every device takes it. CUDA compiles this too.
//
// A state is the place in the table where its transitions start. They end with a stop, which
// requires no bit, so a search for the first that applies needs no count.
#pragma once

#include <span>

#include "util/portable.h"

namespace pgexact {

inline constexpr uint32_t stop = UINT32_MAX;
// So many stops end a table, since a kernel reads whole vectors.
inline constexpr size_t last_stops = 8;

struct Machine {
  uint64_t flags;
  uint32_t state;
  uint32_t steps;
};

struct Move {
  uint64_t kept_flags;
  uint64_t set_flags;
  uint64_t state;  // or `stop`
};

struct Transitions {
  std::span<const uint64_t> required;
  std::span<const Move> moves;
};

// Makes the move, unless it is a stop.
PGEXACT_PORTABLE bool take_step(Machine& machine, const Move& move) {
  if (move.state == stop) return false;
  machine = {(machine.flags & move.kept_flags) | move.set_flags, static_cast<uint32_t>(move.state),
             machine.steps + 1};
  return true;
}

}  // namespace pgexact
