// The kernel that finds the edges from one level to the next.
#pragma once

#include "graph/graph.h"

namespace pgexact::simd {

// From the last of those edges to the first, makes its nearer end the parent of its farther one.
void set_parents(std::span<const Edge> edges, bool either_way, const uint32_t* levels,
                 uint32_t* parents);

}  // namespace pgexact::simd
