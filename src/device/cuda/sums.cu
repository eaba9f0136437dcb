// Float64 sums, in the orders that simd/sums.h and simd/dense.h fix.
#include "device/cuda/join_kernels.h"
#include "device/cuda/warp.cuh"

namespace pgexact::cuda {
namespace {

constexpr unsigned block_threads = 256;

template <Sum sum>
__device__ __forceinline__ double accumulate(double a, double b, double total) {
  if constexpr (sum == Sum::squared_difference) {
    return fma(a - b, a - b, total);
  } else if constexpr (sum == Sum::absolute_difference) {
    return fabs(a - b) + total;
  } else {
    return fma(a, b, total);
  }
}

template <class T>
__device__ const T* values_of(const BlockView& block, size_t row) {
  return reinterpret_cast<const T*>(block.values) + row * block.shape.dims;
}

// Sixteen threads verify each pair, one for each partial sum.
template <class T, Sum sum>
__global__ void verify(PairsView pairs, List<Pair> screened, const double* cutoffs,
                       List<Match> out) {
  const size_t count =
      screened.items != nullptr ? *screened.count : pairs.queries.count * pairs.rows.count;
  if (screened.items != nullptr && count > screened.capacity) return;
  const unsigned lane = threadIdx.x % partial_sums;
  const auto dims = static_cast<unsigned>(pairs.row_block.shape.dims);
  const size_t stride = size_t{gridDim.x} * block_threads / partial_sums;
  // Both halves of a warp leave the loop together, since they shuffle together.
  for (size_t next = (size_t{blockIdx.x} * block_threads + threadIdx.x) / partial_sums;
       next / 2 * 2 < count; next += stride) {
    const size_t index = min(next, count - 1);
    const Pair pair =
        screened.items != nullptr
            ? screened.items[index]
            : Pair{static_cast<uint32_t>(pairs.queries.first + index % pairs.queries.count),
                   static_cast<uint32_t>(pairs.rows.first + index / pairs.queries.count)};
    const T* a = values_of<T>(pairs.query_block, pair.query);
    const T* b = values_of<T>(pairs.row_block, pair.row);
    Sums sums{};
#pragma unroll 8
    for (unsigned i = lane; i < dims; i += partial_sums) {
      const double x = a[i];
      const double y = b[i];
      sums.main = accumulate<sum>(x, y, sums.main);
      if constexpr (sum == Sum::product_and_norms) {
        sums.aa = fma(x, x, sums.aa);
        sums.bb = fma(y, y, sums.bb);
      }
    }
    sums.main = fold_sum<partial_sums>(sums.main);
    if constexpr (sum == Sum::product_and_norms) {
      sums.aa = fold_sum<partial_sums>(sums.aa);
      sums.bb = fold_sum<partial_sums>(sums.bb);
    }
    if (lane != 0 || next >= count) continue;
    const double distance = distance_from(pairs.metric, sums);
    if (distance <= cutoffs[pair.query - pairs.queries.first])
      out.add({pair.query, pair.row, distance});
  }
}

constexpr unsigned dense_tile = 64;
constexpr unsigned dense_depth = 16;

// A block takes 64 × 64 pairs, and a thread 4 × 4 of them.
template <class T, Sum sum>
__global__ void dense(PairsView pairs, double* out) {
  __shared__ double a[dense_depth][dense_tile + 1];
  __shared__ double b[dense_depth][dense_tile + 1];
  const unsigned x = threadIdx.x % 16;
  const unsigned y = threadIdx.x / 16;
  const size_t first_row = size_t{blockIdx.x} * dense_tile;
  const size_t first_query = size_t{blockIdx.y} * dense_tile;
  const size_t dims = pairs.row_block.shape.dims;
  const auto element = [&](const BlockView& block, Range range, size_t i, size_t dim) -> double {
    return i < range.count && dim < dims ? values_of<T>(block, range.first + i)[dim] : 0;
  };
  double totals[4][4] = {};
  for (size_t dim = 0; dim < dims; dim += dense_depth) {
    for (unsigned i = y; i < dense_tile; i += 16) {
      a[x][i] = element(pairs.query_block, pairs.queries, first_query + i, dim + x);
      b[x][i] = element(pairs.row_block, pairs.rows, first_row + i, dim + x);
    }
    __syncthreads();
    for (unsigned k = 0; k < dense_depth; ++k) {
#pragma unroll
      for (unsigned i = 0; i < 4; ++i) {
#pragma unroll
        for (unsigned j = 0; j < 4; ++j) {
          totals[i][j] = accumulate<sum>(a[k][y + 16 * i], b[k][x + 16 * j], totals[i][j]);
        }
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (unsigned i = 0; i < 4; ++i) {
#pragma unroll
    for (unsigned j = 0; j < 4; ++j) {
      const size_t query = first_query + y + 16 * i;
      const size_t row = first_row + x + 16 * j;
      if (query < pairs.queries.count && row < pairs.rows.count) {
        out[query * pairs.rows.count + row] = totals[i][j];
      }
    }
  }
}

// A thread takes one dimension of one group.
template <class T>
__global__ void add_rows(BlockView block, const uint32_t* members, const uint32_t* ends,
                         double* sums) {
  const size_t group = blockIdx.x;
  const size_t dim = size_t{blockIdx.y} * block_threads + threadIdx.x;
  if (dim >= block.shape.dims) return;
  double total = sums[group * block.shape.dims + dim];
  const uint32_t end = ends[group];
#pragma unroll 8
  for (uint32_t at = group == 0 ? 0 : ends[group - 1]; at < end; ++at) {
    total += values_of<T>(block, members[at])[dim];
  }
  sums[group * block.shape.dims + dim] = total;
}

template <class T>
auto verify_kernel(Sum sum) {
  if (sum == Sum::product) return verify<T, Sum::product>;
  if (sum == Sum::squared_difference) return verify<T, Sum::squared_difference>;
  if (sum == Sum::absolute_difference) return verify<T, Sum::absolute_difference>;
  return verify<T, Sum::product_and_norms>;
}

template <class T>
auto dense_kernel(Sum sum) {
  if (sum == Sum::squared_difference) return dense<T, Sum::squared_difference>;
  if (sum == Sum::absolute_difference) return dense<T, Sum::absolute_difference>;
  return dense<T, Sum::product>;
}

bool narrow(const PairsView& pairs) { return pairs.row_block.shape.element == Element::float32; }

}  // namespace

void launch_verify(cudaStream_t stream, const PairsView& pairs, const List<Pair>& screened,
                   const double* cutoffs, const List<Match>& out) {
  const Sum sum = sum_for(pairs.metric);
  const auto kernel = narrow(pairs) ? verify_kernel<float>(sum) : verify_kernel<double>(sum);
  const size_t most = pairs.queries.count * pairs.rows.count;
  const auto blocks =
      static_cast<unsigned>(std::min<size_t>(4096, divide_up(most * partial_sums, block_threads)));
  kernel<<<blocks, block_threads, 0, stream>>>(pairs, screened, cutoffs, out);
}

void launch_dense(cudaStream_t stream, const PairsView& pairs, double* out) {
  const Sum sum = sum_for(pairs.metric);
  const auto kernel = narrow(pairs) ? dense_kernel<float>(sum) : dense_kernel<double>(sum);
  const dim3 grid(static_cast<unsigned>(divide_up(pairs.rows.count, dense_tile)),
                  static_cast<unsigned>(divide_up(pairs.queries.count, dense_tile)));
  kernel<<<grid, block_threads, 0, stream>>>(pairs, out);
}

void launch_add_rows(cudaStream_t stream, const BlockView& block, const Groups& groups,
                     double* sums) {
  const auto kernel = block.shape.element == Element::float32 ? add_rows<float> : add_rows<double>;
  const dim3 grid(static_cast<unsigned>(groups.ends.size()),
                  static_cast<unsigned>(divide_up(block.shape.dims, block_threads)));
  kernel<<<grid, block_threads, 0, stream>>>(block, groups.members.data(), groups.ends.data(),
                                             sums);
}

}  // namespace pgexact::cuda
