// The cuda device's copy of an index.
#pragma once

#include <memory>

#include "core/device.h"
#include "worker/cuda/resources.h"
#include "worker/cuda/scan_kernels.h"

namespace pgexact::cuda {

// The lane that a card's replicas share, one call at a time, and its scratch memory.
struct ScanLane : Lane {
  ScanLane(int ordinal, Budget& memory) : Lane(ordinal, memory, true) {}

  DeviceArray<uint32_t> slots;
  DeviceArray<RowTerms> row_terms;
  DeviceArray<int8_t> row_codes;

  PinnedArray<PassQuery> host_queries;
  PinnedArray<SegmentQuery> host_terms;
  PinnedArray<int16_t> host_codes;
  PinnedArray<PassResult> results;
  PinnedArray<Candidate> out;
  DeviceArray<PassQuery> queries;
  DeviceArray<SegmentQuery> terms;
  DeviceArray<int8_t> fragments;
  DeviceArray<uint32_t> keys;
  DeviceArray<Candidate> minima;
  DeviceArray<uint32_t> chosen;
};

std::unique_ptr<Replica> make_replica(ScanLane& lane, size_t dims);

}  // namespace pgexact::cuda
