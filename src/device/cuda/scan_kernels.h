// Launchers of the kernels behind IndexPart.
#pragma once

#include <cuda_runtime_api.h>

#include "device/device.h"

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
  uint32_t segments;
  uint32_t groups;  // of slots, from slot 0

  // In pinned host memory.
  const PassQuery* host_queries;
  const SegmentQuery* host_terms;  // by segment, then query; all of a segment's have the same slots
  const int16_t* host_codes;       // likewise
  PassResult* results;
  Candidate* out;

  // In device memory.
  PassQuery* device_queries;
  SegmentQuery* coefficients;
  int8_t* fragments;  // 2 × width × code_dims bytes a segment
  uint32_t* keys;     // by query, then slot
  Candidate* minima;  // by query, then group
  uint32_t* chosen;   // groups
};

void launch_free_slots(cudaStream_t stream, RowCoefficients* coefficients, size_t count);
// The rows are in device memory.
void launch_write(cudaStream_t stream, const PartView& part, const SlotRows& rows);

// Computes every slot's key, and every group's smallest candidate.
void launch_keys(cudaStream_t stream, const Pass& pass);
// Makes each query's Batch from those.
void launch_select(cudaStream_t stream, const Pass& pass);

}  // namespace pgexact::cuda
