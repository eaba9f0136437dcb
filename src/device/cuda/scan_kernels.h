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

struct Pass {
  PartView part;
  uint32_t queries;
  uint32_t width;  // queries, rounded up to 4, 8, 16 or 32
  uint32_t ranges;
  uint32_t groups;  // of slots, from slot 0

  // In pinned host memory. Coefficients and codes are by range, then query; all of a range's
  // coefficients have the same slots.
  const PassQuery* host_queries;
  const RangeQuery* host_coefficients;
  const int16_t* host_codes;
  PassResult* results;
  Candidate* out;

  // In device memory.
  const uint32_t* masks;  // by query; null if none has one
  PassQuery* device_queries;
  RangeQuery* coefficients;
  int8_t* fragments;  // 2 × width × code_dims bytes a range
  uint32_t* bounds;   // by query, then slot
  Candidate* minima;  // by query, then group
  uint32_t* chosen;   // groups
};

void launch_free_slots(cudaStream_t stream, RowCoefficients* coefficients, size_t count);
// The slots and the rows are in device memory.
void launch_write(cudaStream_t stream, const PartView& part, const uint32_t* slots,
                  const EncodedRows& rows);

// Computes every slot's bound, and every group's smallest candidate.
void launch_bounds(cudaStream_t stream, const Pass& pass);
// Makes each query's Batch from the output of launch_bounds().
void launch_select(cudaStream_t stream, const Pass& pass);

}  // namespace pgexact::cuda
