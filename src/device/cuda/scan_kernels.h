// Launchers of the kernels that write int8 rows into an index part and make a pass over it. A
// launcher only queues its work; Stream::finish() waits for it and reports a failure.
#pragma once

#include <cuda_runtime_api.h>

#include "codec/int8/int8_codec.h"

namespace pgexact::cuda {

// A query's int16 codes are split into a high and a low byte, so a fragment's 8 columns hold 4.
inline constexpr size_t fragment_queries = 4;
inline constexpr size_t max_pass_queries = 32;

struct PartView {
  int8_t* codes;
  RowCoefficients* coefficients;
  size_t dims;
  size_t code_dims;
};

struct PassQuery {
  Candidate from;
  uint32_t wanted;
  uint32_t out_offset;  // in the pass's `chosen` and `out`
};

struct PassResult {
  Candidate limit;
  uint64_t count;
};

// What a pass of either kind starts from.
struct PassInput {
  PartView part;
  uint32_t queries;
  uint32_t ranges;
  uint32_t groups;  // of slots, from slot 0

  // In pinned host memory, by range, then query. All of a range's coefficients have the same slots.
  const RangeQuery* host_coefficients;
  const int16_t* host_codes;

  // In device memory.
  const uint32_t* masks;     // by query; null if none has one
  RangeQuery* coefficients;  // the first kernel copies them here

#ifdef __CUDACC__
  // The last range that starts at or before the slot, or else the first.
  __device__ unsigned range_of(uint32_t slot) const {
    unsigned range = ranges - 1;
    while (range > 0 && coefficients[range * queries].first_slot > slot) --range;
    return range;
  }
  __device__ uint32_t mask_word(unsigned query, uint32_t slot) const {
    return masks == nullptr ? 0 : masks[(size_t{query} * groups * slot_group + slot) / 32];
  }
#endif
};

struct Pass : PassInput {
  uint32_t width = 0;  // queries, rounded up to 4, 8, 16 or 32

  // In pinned host memory.
  const PassQuery* host_queries = nullptr;
  PassResult* results = nullptr;
  Candidate* out = nullptr;

  // In device memory.
  PassQuery* device_queries = nullptr;
  int8_t* fragments = nullptr;  // 2 × width × code_dims bytes a range
  uint32_t* bounds = nullptr;   // by query, then slot
  Candidate* minima = nullptr;  // by query, then group
  uint32_t* chosen = nullptr;   // groups
};

void launch_free_slots(cudaStream_t stream, RowCoefficients* coefficients, size_t count);
// The slots and the rows are in device memory.
void launch_write(cudaStream_t stream, const PartView& part, const uint32_t* slots,
                  const EncodedRows& rows);
void launch_read(cudaStream_t stream, const PartView& part, const uint32_t* slots, size_t count,
                 const RowSpace& out);

// Computes every slot's bound, and every group's smallest candidate.
void launch_bounds(cudaStream_t stream, const Pass& pass);
// Makes each query's Batch from the output of launch_bounds().
void launch_select(cudaStream_t stream, const Pass& pass);

}  // namespace pgexact::cuda
