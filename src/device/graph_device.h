// The part of a device that follows edges: those of a graph, and a state machine's transitions.
//
// It keeps nothing between calls, and several threads may call it at once. It throws std::bad_alloc
// when memory or its budget runs out, and DeviceError otherwise.
#pragma once

#include "graph/graph.h"
#include "graph/machines.h"

namespace pgexact {

// Machines × steps in one call, so that it ends soon.
inline constexpr size_t max_machine_steps = size_t{1} << 22;

class GraphDevice {
 public:
  virtual ~GraphDevice() = default;

  virtual void find_levels(const Graph& graph, std::span<uint32_t> levels, const Pause& pause) = 0;
  // Moves each machine until it stops, or by so many steps.
  virtual void move(const Transitions& table, uint32_t steps, std::span<Machine> machines) = 0;
};

}  // namespace pgexact
