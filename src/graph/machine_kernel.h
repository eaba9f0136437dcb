// The kernel that moves state machines. It tests several of a state's transitions at once.
#pragma once

#include "graph/machines.h"

namespace pgexact::simd {

// Moves each machine until it stops, or by so many steps.
void move_machines(const Transitions& table, uint32_t steps, std::span<Machine> machines);

}  // namespace pgexact::simd
