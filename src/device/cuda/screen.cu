// The int8 matrix product on tensor cores, with the cutoff test fused in: the products never
// reach memory, which a library's GEMM could not avoid.
#include "device/cuda/layout.h"
#include "device/cuda/screening.cuh"
#include "device/cuda/warp.cuh"

namespace pgexact::cuda {
namespace {

// A block takes 128 rows × 128 queries, and each of its four warps a 64 × 64 quarter.
constexpr unsigned block_threads = 128;
constexpr int stages = 3;
constexpr unsigned operand_words = tile_rows * chunk_dims / sizeof(uint4);

struct Stage {
  uint4 rows[operand_words];
  uint4 queries[operand_words];
};

union Shared {
  Stage stage[stages];
  struct {
    RowCoefficients rows[tile_rows];
    QueryCoefficients queries[tile_rows];
  } coefficients;
};

__global__ void __launch_bounds__(block_threads, 2)
    screen(PairsView pairs, const QueryCoefficients* query_coefficients, List<Pair> out) {
  __shared__ Shared shared;
  const unsigned thread = threadIdx.x;
  const unsigned lane = thread % 32;
  const unsigned row_half = thread / 64;
  const unsigned query_half = thread / 32 % 2;
  // Neighbouring blocks share their rows, and all the queries stay in L2.
  const size_t first_query = (pairs.queries.first / tile_rows + blockIdx.x) * tile_rows;
  const size_t first_row = (pairs.rows.first / tile_rows + blockIdx.y) * tile_rows;
  const auto code_dims = static_cast<unsigned>(pairs.row_block.code_dims);
  const unsigned chunks = code_dims / chunk_dims;
  const auto* rows = reinterpret_cast<const uint4*>(pairs.row_block.codes + first_row * code_dims) +
                     thread / 64 * code_dims + thread % 64;
  const auto* queries =
      reinterpret_cast<const uint4*>(pairs.query_block.codes + first_query * code_dims) +
      thread / 32 * (code_dims / 2) + lane;

  const auto fetch = [&](unsigned chunk) {
    if (chunk < chunks) {
      Stage& stage = shared.stage[chunk % stages];
#pragma unroll
      for (unsigned i = 0; i < operand_words / block_threads; ++i) {
        const unsigned to = i * block_threads + thread;
        start_copy(&stage.rows[to], rows + i * 2 * code_dims + chunk * 64);
        start_copy(&stage.queries[to], queries + i * 2 * code_dims + chunk * 32);
      }
    }
    end_copy_group();
  };

  int dots[4][8][4] = {};
  for (int chunk = 0; chunk < stages - 1; ++chunk) fetch(chunk);
  for (unsigned chunk = 0; chunk < chunks; ++chunk) {
    await_copies<stages - 2>();
    __syncthreads();
    fetch(chunk + stages - 1);
    const Stage& stage = shared.stage[chunk % stages];
    uint4 b[8];
#pragma unroll
    for (int n = 0; n < 8; ++n) b[n] = stage.queries[(query_half * 8 + n) * 32 + lane];
#pragma unroll
    for (int m = 0; m < 4; ++m) {
      const uint4 low = stage.rows[(row_half * 4 + m) * 64 + lane];
      const uint4 high = stage.rows[(row_half * 4 + m) * 64 + 32 + lane];
#pragma unroll
      for (int n = 0; n < 8; ++n) multiply_add(dots[m][n], low, b[n].x, b[n].y);
#pragma unroll
      for (int n = 0; n < 8; ++n) multiply_add(dots[m][n], high, b[n].z, b[n].w);
    }
  }

  __syncthreads();
  shared.coefficients.rows[thread] = row_coefficients_at(pairs, first_row + thread);
  shared.coefficients.queries[thread] =
      query_coefficients_at(pairs, query_coefficients, first_query + thread);
  __syncthreads();

  const auto row_of = [&](unsigned i) { return row_half * 64 + i * 8 + lane / 4; };
  const auto query_of = [&](unsigned j) {
    return query_half * 64 + j / 2 * 8 + lane % 4 * 2 + j % 2;
  };
  RowCoefficients row_coefficients[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) row_coefficients[i] = shared.coefficients.rows[row_of(i)];
#pragma unroll
  for (int group = 0; group < 4; ++group) {
    uint32_t passed = 0;  // a bit for each of 4 queries × 8 rows
#pragma unroll
    for (int j = group * 4; j < group * 4 + 4; ++j) {
      const QueryCoefficients coefficients = shared.coefficients.queries[query_of(j)];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        if (may_match(coefficients, row_coefficients[i], dots[i / 2][j / 2][i % 2 * 2 + j % 2])) {
          passed |= 1U << (j % 4 * 8 + i);
        }
      }
    }
    for (; passed != 0; passed &= passed - 1) {
      const unsigned bit = __ffs(static_cast<int>(passed)) - 1;
      list_pair(pairs, first_query + query_of(group * 4 + bit / 8), first_row + row_of(bit % 8),
                out);
    }
  }
}

unsigned tiles_over(Range range) {
  return static_cast<unsigned>(divide_up(range.end(), tile_rows) - range.first / tile_rows);
}

}  // namespace

void launch_screen(cudaStream_t stream, const PairsView& pairs,
                   const QueryCoefficients* coefficients, const List<Pair>& out) {
  const dim3 grid(tiles_over(pairs.queries), tiles_over(pairs.rows));
  screen<<<grid, block_threads, 0, stream>>>(pairs, coefficients, out);
}

}  // namespace pgexact::cuda
