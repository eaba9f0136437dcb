// Joins sparse vectors. A block keeps one query's magnitudes in a table by hash, and each of its
// warps screens a row at a time against that. Dimensions that share an entry only raise the
// overlap.
#include "codec/sparse/formulas.h"
#include "device/cuda/join_kernels.h"
#include "device/cuda/warp.cuh"

namespace pgexact::cuda {
namespace {

constexpr unsigned block_threads = 512;
constexpr unsigned block_rows = 2048;
constexpr unsigned table_bits = 13;

__device__ SparseVector row_of(const BlockView& block, size_t row) {
  return sparse_at(block.values + block.cells[row] * sparse_cell_bytes);
}

__device__ unsigned entry_of(uint32_t place, float value) {
  return (2 * place + (value < 0 ? 1 : 0)) * 0x9e3779b1U >> (32 - table_bits);
}

// A whole warp must call it.
__device__ double size_of(Metric metric, const SparseVector& vector) {
  double squares = 0;
  double magnitudes = 0;
  for (unsigned i = threadIdx.x % 32; i < vector.count; i += 32) {
    const double value = vector.values[i];
    squares += value * value;
    magnitudes += fabs(value);
  }
  return screened_size(metric, fold_sum<32>(squares), fold_sum<32>(magnitudes));
}

__global__ void find_sizes(PairsView pairs, double* sizes) {
  const size_t row = (size_t{blockIdx.x} * block_threads + threadIdx.x) / 32;
  if (row >= pairs.rows.count) return;
  const double size = size_of(pairs.metric, row_of(pairs.row_block, pairs.rows.first + row));
  if (threadIdx.x % 32 == 0) sizes[row] = size;
}

__global__ void __launch_bounds__(block_threads)
    match_sparse(PairsView pairs, const double* sizes, const double* cutoffs, List<Match> out) {
  __shared__ uint32_t table[1U << table_bits];  // floats that are not negative order as integers
  const unsigned lane = threadIdx.x % 32;
  const Metric metric = pairs.metric;
  const size_t number = pairs.queries.first + blockIdx.x;
  const SparseVector query = row_of(pairs.query_block, number);
  for (unsigned i = threadIdx.x; i < 1U << table_bits; i += block_threads) table[i] = 0;
  __syncthreads();
  for (unsigned i = threadIdx.x; i < query.count; i += block_threads)
    atomicMax(&table[entry_of(query.places[i], query.values[i])], as_uint(fabsf(query.values[i])));
  __syncthreads();
  const double cutoff = cutoffs[blockIdx.x];
  // A thread adds up to 500 terms, whatever the query's length.
  const SparseScreen screen =
      sparse_screen(metric, size_of(metric, query), max_nonzeros / 32, cutoff);
  const size_t end = min(pairs.rows.count, (size_t{blockIdx.y} + 1) * block_rows);
  // A warp screens 32 rows, and then verifies those that passed, one for each of its threads.
  for (size_t first = size_t{blockIdx.y} * block_rows + threadIdx.x - lane; first < end;
       first += block_threads) {
    const bool has_row = first + lane < end;
    const SparseVector own =
        has_row ? row_of(pairs.row_block, pairs.rows.first + first + lane) : SparseVector{};
    float own_overlap = 0;
    for (unsigned turn = 0; turn < 32; ++turn) {
      const uint32_t count = __shfl_sync(whole_warp, own.count, turn);
      const auto* places = reinterpret_cast<const uint32_t*>(
          __shfl_sync(whole_warp, reinterpret_cast<uintptr_t>(own.places), turn));
      float overlap = 0;
#pragma unroll 4
      for (unsigned i = lane; i < count; i += 32) {
        const float value = as_float(__ldg(places + count + i));
        const float other = as_float(table[entry_of(__ldg(places + i), value)]);
        overlap += metric == Metric::l1 ? fminf(fabsf(value), other) : fabsf(value) * other;
      }
      overlap = fold_sum<32>(overlap);
      if (lane == turn) own_overlap = overlap;
    }
    if (!has_row || !may_overlap_enough(screen, sizes[first + lane], own_overlap)) continue;
    const double distance = distance_from(metric, sparse_sums(sum_for(metric), query, own));
    if (distance <= cutoff) {
      out.add({static_cast<uint32_t>(number),
               static_cast<uint32_t>(pairs.rows.first + first + lane), distance});
    }
  }
}

}  // namespace

void launch_match_sparse(cudaStream_t stream, const PairsView& pairs, const double* cutoffs,
                         double* sizes, const List<Match>& out) {
  find_sizes<<<static_cast<unsigned>(divide_up(pairs.rows.count, block_threads / 32)),
               block_threads, 0, stream>>>(pairs, sizes);
  const dim3 grid(static_cast<unsigned>(pairs.queries.count),
                  static_cast<unsigned>(divide_up(pairs.rows.count, block_rows)));
  match_sparse<<<grid, block_threads, 0, stream>>>(pairs, sizes, cutoffs, out);
}

}  // namespace pgexact::cuda
