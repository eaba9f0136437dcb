#include "worker/placement.h"

#include "device/short/short_coded_part.h"
#include "ipc/shared_area.h"

namespace pgexact {
namespace {

using Positions = std::vector<size_t>;

// A GPU's part grows by a copy, during which the GPU does nothing else.
constexpr size_t most_copied_bytes = size_t{2} << 30;
// A smaller share of an index is not worth a pass of its own.
constexpr size_t least_gpu_share = size_t{192} << 20;
constexpr size_t least_cpu_share = size_t{4} << 20;

Positions evictable(const MemoryState& state) {
  Positions found;
  for (size_t i = 0; i < state.indexes.size(); ++i) {
    if (state.indexes[i].is_evictable) found.push_back(i);
  }
  return found;
}

// The bytes that new slots could take on the device if these indexes were evicted. A sixteenth of
// it is left for scratch buffers, and on a GPU at least enough for those of an upload.
size_t room_on(const MemoryState& state, size_t device, const Positions& evicted) {
  const DeviceMemory& memory = state.devices[device];
  size_t scratch = memory.used;
  size_t promised = 0;
  for (const Footprint& index : state.indexes) {
    scratch -= std::min(scratch, index.allocated[device]);
    promised += index.promised[device];
  }
  const size_t for_upload = memory.is_gpu ? ipc::input_bytes / 4 * 5 : 0;
  const size_t kept =
      promised + std::max(memory.limit / 16, for_upload - std::min(for_upload, scratch));
  size_t free = memory.limit - memory.used;
  for (const size_t i : evicted)
    free += state.indexes[i].allocated[device] + state.indexes[i].promised[device];
  return free - std::min(free, kept);
}

std::vector<Room> rooms_after(const MemoryState& state, const Positions& evicted) {
  std::vector<Room> rooms;
  rooms.reserve(state.devices.size());
  for (const DeviceMemory& memory : state.devices) {
    rooms.push_back({room_on(state, rooms.size(), evicted), memory.limit, memory.part,
                     memory.is_gpu ? least_gpu_share : least_cpu_share});
  }
  return rooms;
}

// Adds to `evicted` until the device has so many bytes. False if it never does.
bool evict_for(const MemoryState& state, size_t device, size_t bytes, Positions& evicted) {
  for (const size_t i : evictable(state)) {
    if (room_on(state, device, evicted) >= bytes) break;
    const Footprint& index = state.indexes[i];
    if (index.allocated[device] + index.promised[device] > 0 && std::ranges::count(evicted, i) == 0)
      evicted.push_back(i);
  }
  return room_on(state, device, evicted) >= bytes;
}

// For a home that has all of the slots on a cpu device: sets memory aside for its short codes, or
// spills its int8 codes to make room for them. Slots that take less memory than fitting short codes
// does are quick to search without.
Home with_short_codes(Home home, const SlotsToPlace& slots, const Room& room, Spilling spilling) {
  const ShortCodeNeeds needs = short_code_needs(room.part.short_codes, slots.size, slots.count);
  const size_t bytes = home.slots * home.slot_bytes;
  if (needs.slot_bytes == 0 || bytes < needs.fit_bytes) return home;
  if (bytes + std::max(home.slots * needs.slot_bytes, needs.fit_bytes) <= room.bytes) {
    home.short_slot_bytes = needs.slot_bytes;
    return home;
  }
  const std::optional<Home> spilled = spilled_home(slots, home.device, room);
  const bool helps =
      spilled && spilled->slots * spilled->slot_bytes + needs.fit_bytes <= room.bytes;
  return helps && spilling == Spilling::allowed ? *spilled : home;
}

std::span<const Room> without_host(const MemoryState& state, std::span<const Room> rooms) {
  return rooms.first(rooms.size() - (state.has_host ? 1 : 0));
}

// Empty unless the devices have room for all of the int8 codes.
std::vector<Home> homes_within(const MemoryState& state, std::span<const Room> rooms,
                               const SlotsToPlace& slots, Spilling spilling) {
  std::vector<Home> homes = homes_on_devices(slots, without_host(state, rooms));
  if (homes.size() == 1 && !state.devices[homes[0].device].is_gpu)
    homes[0] = with_short_codes(homes[0], slots, rooms[homes[0].device], spilling);
  return homes;
}

std::vector<Home> homes_for(const MemoryState& state, const SlotsToPlace& slots,
                            Spilling spilling) {
  std::vector<Home> homes = homes_within(state, rooms_after(state, {}), slots, spilling);
  if (!homes.empty() && file_bytes_of(homes) == 0) return homes;
  const std::vector<Room> rooms = rooms_after(state, evictable(state));
  homes = homes_within(state, rooms, slots, spilling);
  if (homes.empty() && state.has_host)
    homes = homes_with_host(slots, without_host(state, rooms), rooms.back());
  if (homes.empty() && spilling == Spilling::allowed) {
    if (const auto home = spilled_home(slots, rooms.size() - 1, rooms.back())) homes = {*home};
  }
  return homes;
}

}  // namespace

MemoryState without(MemoryState state, size_t index) {
  for (size_t i = 0; i < state.devices.size(); ++i)
    state.devices[i].used -= std::min(state.devices[i].used, state.indexes[index].allocated[i]);
  state.indexes.erase(state.indexes.begin() + static_cast<ptrdiff_t>(index));
  return state;
}

Placement place(const MemoryState& state, const SlotsToPlace& slots, Spilling spilling) {
  Placement placement{homes_for(state, slots, spilling)};
  std::vector<size_t> needed(state.devices.size());
  for (const Home& home : placement.homes) {
    needed[home.device] += home.slots * (home.slot_bytes + home.short_slot_bytes);
    needed.back() += home.slots * home.host_slot_bytes;
  }
  for (size_t i = 0; i < needed.size(); ++i) evict_for(state, i, needed[i], placement.evicted);
  return placement;
}

Placement extend(const MemoryState& state, const Home& last, const SlotsToPlace& added) {
  const PartLimits& part = state.devices[last.device].part;
  Home longer = last;
  longer.slots += added.count;
  // Growing by a copy needs the old memory and the new at once.
  const size_t bytes = (part.grows_in_place() ? added.count : longer.slots) *
                       (last.slot_bytes + last.short_slot_bytes);
  Placement placement{{longer}};
  // Slots that could start a home of their own evict nothing for the sake of a copy.
  const bool fits = added.may_split ? last.host_slot_bytes == 0 && bytes <= most_copied_bytes &&
                                          bytes <= room_on(state, last.device, {})
                                    : longer.slots <= part.most_slots &&
                                          evict_for(state, last.device, bytes, placement.evicted);
  return fits ? placement : Placement{};
}

}  // namespace pgexact
