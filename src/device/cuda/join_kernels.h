// Launchers of the kernels behind VectorBlock and JoinDevice. All pointers are to device memory. A
// launcher only queues its work; Stream::finish() waits for it and reports a failure.
#pragma once

#include <cuda_runtime_api.h>

#include "codec/int8/screen_kernel.h"
#include "device/device.h"

namespace pgexact::cuda {

struct BlockView {
  const std::byte* values;
  Shape shape;
  int8_t* codes;
  size_t code_dims;
  const RowCoefficients* coefficients;
  const size_t* cells;  // of sparse rows
};

struct PairsView {
  Metric metric;
  BlockView query_block;
  Range queries;
  BlockView row_block;
  Range rows;
};

// A list that kernels append to. `count` goes on counting past the capacity.
template <class T>
struct List {
  T* items;
  unsigned long long* count;
  size_t capacity;

#ifdef __CUDACC__
  __device__ void add(const T& item) const {
    const unsigned long long place = atomicAdd(count, 1ULL);
    if (place < capacity) items[place] = item;
  }
#endif
};

struct EncodeTask {
  BlockView block;
  Side side;
  Range rows;
  Metric metric;
  const double* centre;
  CodeStats* out;
  CodeLimits limits = int8_limits;
};

// A Projection onto the block's code_dims, and room for the task's rows on their way.
struct ProjectionView {
  const float* rotation;
  double rounding;
  float* units;
  float* rotated;
};

// What encode_rows() does, without a projection and with one.
void launch_encode(cudaStream_t stream, const EncodeTask& task);
void launch_project(cudaStream_t stream, const EncodeTask& task, const ProjectionView& view);

// Lists the pairs that may_match().
void launch_screen(cudaStream_t stream, const PairsView& pairs,
                   const QueryCoefficients* coefficients, const List<Pair>& out);
// The same, only for compute capability 9.0. False, with nothing queued, if the pairs do not suit
// it.
bool launch_hopper_screen(cudaStream_t stream, const PairsView& pairs,
                          const QueryCoefficients* coefficients, const List<Pair>& out);

// Lists the pairs within their query's cutoff, out of `screened`, or out of all pairs if its
// `items` is null.
void launch_verify(cudaStream_t stream, const PairsView& pairs, const List<Pair>& screened,
                   const double* cutoffs, const List<Match>& out);

// List the pairs of bit strings, or of sparse vectors, that are within their query's cutoff.
// `sizes` is room for a number a row.
void launch_match_bits(cudaStream_t stream, const PairsView& pairs, const double* cutoffs,
                       const List<Match>& out);
void launch_match_sparse(cudaStream_t stream, const PairsView& pairs, const double* cutoffs,
                         double* sizes, const List<Match>& out);

void launch_dense(cudaStream_t stream, const PairsView& pairs, double* out);

void launch_add_rows(cudaStream_t stream, const BlockView& block, const Groups& groups,
                     double* sums);

}  // namespace pgexact::cuda
