// The cuda device's copy of an index.
#pragma once

#include <memory>

#include "device/cuda/resources.h"
#include "device/cuda/scan_kernels.h"
#include "device/device.h"

namespace pgexact::cuda {

// The stream that a card's replicas share, one call at a time, and its scratch memory.
struct ScanStream : Stream {
  ScanStream(int ordinal, Budget& memory) : Stream(ordinal, memory, true) {}

  DeviceArray<uint32_t> slots;
  DeviceArray<RowCoefficients> row_coefficients;
  DeviceArray<int8_t> row_codes;

  PinnedArray<PassQuery> host_queries;
  PinnedArray<SegmentQuery> host_terms;
  PinnedArray<int16_t> host_codes;
  PinnedArray<PassResult> results;
  PinnedArray<Candidate> out;
  DeviceArray<PassQuery> queries;
  DeviceArray<SegmentQuery> coefficients;
  DeviceArray<int8_t> fragments;
  DeviceArray<uint32_t> keys;
  DeviceArray<Candidate> minima;
  DeviceArray<uint32_t> chosen;
};

std::unique_ptr<IndexPart> make_part(ScanStream& stream, size_t dims);

}  // namespace pgexact::cuda
