// An index's copy in several parts, for a device whose buffers have a size limit.
#pragma once

#include "device/device.h"

namespace pgexact {

// Every part but the last holds `part_slots` slots, a multiple of slot_group.
std::unique_ptr<IndexPart> make_split_replica(Device& device, size_t dims, size_t part_slots);

}  // namespace pgexact
