// The opencl device's copy of an index.
#pragma once

#include "device/device.h"
#include "device/opencl/queue.h"

namespace pgexact::opencl {

// Codes are padded to a whole number of these.
inline constexpr size_t chunk_dims = 16;

// The queue that a card's replicas share, one call at a time, and its scratch memory.
struct ScanStream : Queue {
  using Queue::Queue;

  Buffer slots, row_coefficients, row_codes, requests, keys, minima, groups, gathered;
};

std::unique_ptr<IndexPart> make_part(ScanStream& queue, size_t dims);

}  // namespace pgexact::opencl
