// Divides an index's slots among devices, given the room that each has. These are pure functions,
// which placement.h tries in turn.
#pragma once

#include <optional>
#include <vector>

#include "device/scan_device.h"

namespace pgexact {

struct SlotsToPlace {
  size_t count;  // a multiple of slot_group
  RowSize size;
  size_t value_bytes;  // of a slot's filter columns and TID
  bool may_split;      // false if a row takes several slots, and so must not straddle two homes
};

// What one device offers.
struct Room {
  size_t bytes;  // that the slots may take
  size_t limit;  // of all the device's memory
  PartLimits part;
  size_t least_share;  // in bytes: less is not worth a pass of its own
};

// Consecutive slots of an index on one device, and the bytes that each of them takes.
struct Home {
  size_t device;  // its position among the rooms; the host comes after the GPUs
  size_t slots;
  size_t slot_bytes;            // on the device
  size_t host_slot_bytes = 0;   // in host memory, if the device reads the int8 codes from there
  size_t short_slot_bytes = 0;  // set aside on the device for short codes
  size_t file_slot_bytes = 0;   // in a spill file, if the int8 codes are there
};

size_t slots_in(std::span<const Home> homes);
size_t file_bytes_of(std::span<const Home> homes);

// The slots in order, spread over as many devices as is worthwhile. Empty unless all fit.
std::vector<Home> homes_on_devices(const SlotsToPlace& slots, std::span<const Room> devices);

// For slots that do not fit so. The devices take short codes first, then what int8 codes they have
// room for, and the host takes the rest. Empty if it cannot.
std::vector<Home> homes_with_host(const SlotsToPlace& slots, std::span<const Room> devices,
                                  const Room& host);

// On a cpu device, with the int8 codes in a file and as much of the short codes as there is room
// for. Empty if even the slots' headers and values do not fit.
std::optional<Home> spilled_home(const SlotsToPlace& slots, size_t device, const Room& room);

}  // namespace pgexact
