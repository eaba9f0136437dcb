// Decides which devices hold an index's slots. It only computes, from the room that each has.
#pragma once

#include <optional>
#include <vector>

#include "device/scan_device.h"

namespace pgexact {

struct SlotsToPlace {
  size_t count;  // a multiple of slot_group
  RowSize size;
  size_t value_bytes;  // of a slot
  bool may_split;      // no row takes several slots
};

struct Room {
  size_t bytes;  // that the slots may take
  size_t limit;  // of all the device's memory
  PartLimits part;
  size_t least_share;  // in bytes: less is not worth a pass of its own
};

// Some of the slots on one device.
struct Home {
  size_t device;  // its place among the rooms; the host comes after them
  size_t slots;
  size_t slot_bytes;            // on the device
  size_t host_slot_bytes = 0;   // if the device reads the slots' codes from host memory
  size_t short_slot_bytes = 0;  // to keep free for short codes
  size_t file_slot_bytes = 0;   // if the slots' codes are in a spill file
};

// The slots in order, spread over as many devices as is worthwhile. Empty unless all fit.
std::vector<Home> homes_on_devices(const SlotsToPlace& slots, std::span<const Room> devices);

// For slots that do not fit so. The devices take short codes first, then what int8 codes they have
// room for, and the host takes the rest. Empty if it cannot.
std::vector<Home> homes_with_host(const SlotsToPlace& slots, std::span<const Room> devices,
                                  const Room& host);

// For slots that fit in no memory. The host keeps their codes in a file, and as much of short codes
// as it has room for. Empty if it cannot keep even the rest of each slot, or the file is too large.
std::vector<Home> spilled_home(const SlotsToPlace& slots, size_t device, const Room& host,
                               size_t file_room);

}  // namespace pgexact
