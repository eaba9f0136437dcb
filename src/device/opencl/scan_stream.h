// What the opencl device's passes over int8 codes and over short codes share.
#pragma once

#include "device/opencl/queue.h"
#include "device/short/short_store.h"

namespace pgexact::opencl {

struct PassShape {
  uint32_t chunks;        // of a row
  uint32_t request_size;  // in chunks of ints
  uint32_t queries;
  uint32_t ranges;
  uint32_t groups;  // of slots, from slot 0
  uint32_t masked;
};

// An index part's int8 rows and values.
struct PartView {
  const Buffer& codes;
  const Buffer& headers;
  const Buffer& values;
  size_t dims;
  size_t columns;
};

// The stream that a device's index parts share, one call at a time, and its scratch memory.
struct ScanStream : Queue {
  using Queue::Queue;

  // Fills `requests` and `masks`, with the sieves' help.
  PassShape stage(std::span<const ScanRequest> given, const PartView& part);
  // How many slots each of those requests' sieves kept.
  std::vector<uint32_t> kept_by(std::span<const ScanRequest> given) const;

  Buffer slots, row_headers, row_codes, requests, masks, bounds, minima, groups, gathered;
  Buffer short_queries, seeds, results, sieves, kept, document_sums;
};

std::unique_ptr<ShortStore> make_short_store(ScanStream& stream, const PartView& part,
                                             const ShortCoder& coder);

}  // namespace pgexact::opencl
