// Decides where an index's slots go, and which other indexes are evicted for them.
//
// These are pure functions of a MemoryState: they lock, allocate and evict nothing. They evict no
// index unless the evictions make enough room, and then the least recently used ones first.
#pragma once

#include "worker/homes.h"

namespace pgexact {

struct DeviceMemory {
  size_t limit;
  size_t used;  // by indexes, jobs and scratch buffers
  bool is_gpu;
  PartLimits part;  // for the codec of the index that is being placed
};

// A resident index's memory, by device.
struct Footprint {
  std::vector<size_t> allocated;
  std::vector<size_t> promised;  // set aside for it, and not allocated yet
  bool is_evictable = false;
};

struct MemoryState {
  std::vector<DeviceMemory> devices;
  bool has_host;  // the last device is the host beside GPUs, and gets only what they cannot take
  std::vector<Footprint> indexes;  // least recently used first
};

struct Placement {
  std::vector<Home> homes;        // of the slots, in order; empty if there is no room
  std::vector<size_t> evicted{};  // positions in MemoryState::indexes
};

// The state as it would be if the index at this position were gone.
MemoryState without(MemoryState state, size_t index);

enum class Spilling { allowed, forbidden };

// Prefers, in this order: the devices' free memory, the devices after evictions, the devices with
// the host's help, and a spill file. A large index on the cpu device is also spilled if its short
// codes fit only then, since they matter more to its speed than where its int8 codes are.
Placement place(const MemoryState& state, const SlotsToPlace& slots, Spilling spilling);

// The same for slots that lengthen an index's last home, which the result replaces. Its homes are
// empty if those slots should start a home of their own, or have no room.
Placement extend(const MemoryState& state, const Home& last, const SlotsToPlace& added);

}  // namespace pgexact
