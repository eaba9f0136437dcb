// What the cuda device's passes over int8 codes and over short codes share.
#pragma once

#include "device/cuda/resources.h"
#include "device/cuda/short_kernels.h"
#include "device/gpu/value_sample.h"

namespace pgexact::cuda {

// The stream that a device's index parts share, one call at a time, and its scratch memory.
struct ScanStream : Stream {
  ScanStream(int ordinal, Budget& memory) : Stream(ordinal, memory, Priority::high) {}

  // Copies the queries of up to max_pass_queries requests to where the GPU can read them.
  PassInput stage_queries(const PartView& part, std::span<const ScanRequest> requests);
  // The same with their masks, to which it adds what their sieves leave out.
  PassInput stage(const PartView& part, std::span<const ScanRequest> requests);
  // How many slots a request's sieve kept, once the pass has finished.
  uint64_t kept_by(const ScanRequest& request, size_t number);

  DeviceArray<uint32_t> slots;
  DeviceArray<std::byte> row_headers;
  DeviceArray<std::byte> row_codes;

  PinnedArray<RangeQuery> host_coefficients;
  PinnedArray<int16_t> host_codes;
  PinnedArray<Candidate> out;
  PinnedArray<uint32_t> kept;
  DeviceArray<uint64_t> sieves;
  DeviceArray<uint32_t> masks;
  DeviceArray<RangeQuery> coefficients;
  DeviceArray<int16_t> query_codes;
  DeviceArray<int8_t> fragments;
  DeviceArray<uint32_t> bounds;
  DeviceArray<Candidate> minima;
  DeviceArray<uint32_t> chosen;

  // For a pass over the codes themselves.
  PinnedArray<PassQuery> host_queries;
  PinnedArray<PassResult> results;
  DeviceArray<PassQuery> queries;
  DeviceArray<uint32_t> listed_counts;
  DeviceArray<float> row_sums;  // for rows of several slots
  PinnedArray<std::byte> host_plain_queries;
  DeviceArray<std::byte> plain_queries;

  // For a pass over short codes.
  PinnedArray<SeededResult> seeded_results;
  DeviceArray<float> rotated;
  DeviceArray<ShortWeights> weights;
  DeviceArray<Candidate> seeds;
  DeviceArray<SeededResult> tallies;
};

// Whether every request's sieve keeps so few slots that a ListedPass is the quickest.
bool suits_listed_pass(const PartView& part, const ValueSample& sample,
                       std::span<const ScanRequest> requests);

// The part keeps its view and its sample up to date.
std::unique_ptr<ShortStore> make_short_store(ScanStream& stream, const PartView& part,
                                             const ValueSample& sample, const ShortCoder& coder);

}  // namespace pgexact::cuda
