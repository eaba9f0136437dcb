// The screening kernel for compute capability 9.0, which alone has warpgroup products.
//
// The general kernel is limited by the L2 cache, from which it reads both sides for every tile.
// Here a block keeps its queries in shared memory, and rows go straight into tensor-core registers.
// Its warpgroups run on their own, so one tests cutoffs while the others multiply.
#include "device/cuda/layout.h"
#include "device/cuda/resources.h"
#include "device/cuda/screening.cuh"
#include "device/cuda/warp.cuh"

namespace pgexact::cuda {
namespace {

constexpr unsigned warpgroups = 3;
constexpr unsigned block_threads = warpgroups * 128;
constexpr unsigned panel = 64;  // rows of a warpgroup, and queries of one product
constexpr unsigned step_fragments = 4;
constexpr unsigned step_dims = 32 * step_fragments;
// Of rows, for a block. A search waits for one to end, which takes about 70 µs at 768 dimensions.
constexpr size_t most_block_panels = 16 * warpgroups;
constexpr size_t most_query_bytes = 216 << 10;

// sums += rows × the 64 queries that `queries` describes. It only starts the product.
__device__ __forceinline__ void start_product(int (&sums)[32], const uint4& rows,
                                              uint64_t queries) {
#define PGEXACT_EIGHT(i)                                                                     \
  "+r"(sums[i]), "+r"(sums[i + 1]), "+r"(sums[i + 2]), "+r"(sums[i + 3]), "+r"(sums[i + 4]), \
      "+r"(sums[i + 5]), "+r"(sums[i + 6]), "+r"(sums[i + 7])
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n64k32.s32.s8.s8 {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,"
      "%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31},"
      "{%32,%33,%34,%35}, %36, 1;"
      : PGEXACT_EIGHT(0), PGEXACT_EIGHT(8), PGEXACT_EIGHT(16), PGEXACT_EIGHT(24)
      : "r"(rows.x), "r"(rows.y), "r"(rows.z), "r"(rows.w), "l"(queries));
#undef PGEXACT_EIGHT
}

// Keeps the compiler from moving uses of the sums across this point.
template <unsigned panels>
__device__ __forceinline__ void pin(int (&sums)[panels][32]) {
#pragma unroll
  for (unsigned i = 0; i < panels * 32; ++i)
    asm volatile("" : "+r"(sums[i / 32][i % 32])::"memory");
}

// Lays the queries out as the product reads them: for each 16 dimensions, 128 bytes for each 8.
// Returns their description.
__device__ uint64_t stage_queries(const PairsView& pairs, size_t first_query, unsigned count,
                                  unsigned padded_dims, uint32_t* out) {
  const auto code_dims = static_cast<unsigned>(pairs.query_block.code_dims);
  const unsigned chunks = padded_dims / chunk_dims;
  const unsigned lane = threadIdx.x % 32;
#pragma unroll 8
  for (unsigned i = threadIdx.x / 32; i < count / 8 * chunks; i += block_threads / 32) {
    const size_t query = first_query + i / chunks * 8;
    const unsigned dim = i % chunks * chunk_dims;
    uint4 words{};
    if (query < pairs.queries.end() && dim < code_dims) {
      words = __ldg(reinterpret_cast<const uint4*>(pairs.query_block.codes +
                                                   query_code_offset(query, dim, code_dims)) +
                    lane);
    }
    uint32_t* to = out + (dim / 16 * count + i / chunks * 8) * 4 + lane;
    to[0] = words.x;
    to[4 * count] = words.y;
    to[8 * count] = words.z;
    to[12 * count] = words.w;
  }
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  // The address, the step to the next 16 dimensions and that to the next 8 queries, in 16 bytes.
  return (__cvta_generic_to_shared(out) & 0x3ffff) / 16 | uint64_t{count} << 16 | uint64_t{8} << 32;
}

template <unsigned panels>
__global__ void __launch_bounds__(block_threads, 1)
    screen(PairsView pairs, const QueryCoefficients* query_coefficients, List<Pair> out,
           unsigned block_panels) {
  struct alignas(16) Padded {
    QueryCoefficients value;
  };
  extern __shared__ __align__(128) uint32_t query_codes[];
  __shared__ Padded coefficients[panels * panel];
  const auto code_dims = static_cast<unsigned>(pairs.row_block.code_dims);
  const auto padded_dims = static_cast<unsigned>(round_up(code_dims, step_dims));
  const size_t first_query = pairs.queries.first / 8 * 8 + size_t{blockIdx.x} * panels * panel;
  const uint64_t queries =
      stage_queries(pairs, first_query, panels * panel, padded_dims, query_codes);
  if (threadIdx.x < panels * panel) {
    coefficients[threadIdx.x].value =
        query_coefficients_at(pairs, query_coefficients, first_query + threadIdx.x);
  }
  __syncthreads();

  const unsigned lane = threadIdx.x % 32;
  const size_t start = (pairs.rows.first / panel + size_t{blockIdx.y} * block_panels) * panel;
  const size_t end = min(round_up(pairs.rows.end(), panel), start + block_panels * panel);
  // Each warp has 16 of its warpgroup's rows. The shuffle tells the compiler that a warp's threads
  // agree, so the loops' values stay uniform.
  size_t row = start + __shfl_sync(whole_warp, threadIdx.x / 32, 0) * 16;
  if (row >= end) return;
  // A row's last step may go on into the next rows' codes, which then meet zeros.
  const auto* from = reinterpret_cast<const uint4*>(pairs.row_block.codes + row * code_dims) + lane;
  uint4 next[step_fragments];
  const auto load = [&] {
#pragma unroll
    for (unsigned i = 0; i < step_fragments; ++i) next[i] = stream_load(from + 32 * i);
  };
  load();
  // Warpgroups that started together would stay in step, and leave the tensor cores idle while they
  // all test cutoffs. So each waits until the one before is halfway through its first product.
  const auto group = static_cast<unsigned>((row - start) / panel);
  if (group > 0) asm volatile("bar.sync %0, 256;" ::"r"(group) : "memory");
  unsigned signal_at = group + 1 < warpgroups ? round_up(padded_dims / 2, step_dims) : 0;
  for (; row < end; row += warpgroups * panel) {
    const uint4* next_panel =
        from + (row + warpgroups * panel < end ? warpgroups * panel / 16 * code_dims : 0);
    const size_t own_row = row + lane / 4;
    const RowCoefficients row_coefficients[2] = {row_coefficients_at(pairs, own_row),
                                                 row_coefficients_at(pairs, own_row + 8)};
    int dots[panels][32] = {};
    uint64_t step = queries;
#pragma unroll 2
    for (unsigned left = padded_dims; left > 0;
         left -= step_dims, step += step_dims / 16 * panels * panel) {
      if (left == signal_at) asm volatile("bar.arrive %0, 256;" ::"r"(group + 1) : "memory");
      const uint4 rows[step_fragments] = {next[0], next[1], next[2], next[3]};
      from = left == step_dims ? next_panel : from + 32 * step_fragments;
      load();
      pin(dots);
      asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
      for (unsigned i = 0; i < step_fragments * panels; ++i) {
        start_product(dots[i % panels], rows[i / panels],
                      step + (i / panels * 2 * panels + i % panels) * panel);
      }
      asm volatile("wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;" ::
                       : "memory");
      pin(dots);
    }

    signal_at = 0;

    const auto query_of = [&](unsigned p, unsigned i) {
      return p * panel + i / 4 * 8 + lane % 4 * 2 + i % 2;
    };
#pragma unroll
    for (unsigned p = 0; p < panels; ++p) {
      uint32_t passed = 0;
#pragma unroll
      for (unsigned i = 0; i < 32; ++i) {
        if (may_match(coefficients[query_of(p, i)].value, row_coefficients[i / 2 % 2], dots[p][i]))
          passed |= 1U << i;
      }
      for (; passed != 0; passed &= passed - 1) {
        const unsigned i = __ffs(static_cast<int>(passed)) - 1;
        list_pair(pairs, first_query + query_of(p, i), own_row + i / 2 % 2 * 8, out);
      }
    }
  }
}

}  // namespace

bool launch_hopper_screen(cudaStream_t stream, const PairsView& pairs,
                          const QueryCoefficients* coefficients, const List<Pair>& out) {
  const size_t panel_bytes = panel * round_up(pairs.row_block.code_dims, step_dims);
  const size_t panels = std::min<size_t>(3, most_query_bytes / panel_bytes);
  // Few rows do not repay staging the queries.
  if (panels < 2 || pairs.rows.count < 8 * panel) return false;
  const auto kernel = panels == 3 ? screen<3> : screen<2>;
  check(
      cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most_query_bytes));
  // A short range is cut finer, to keep the processors busy.
  const auto block_panels = static_cast<unsigned>(
      std::min(round_up(pairs.rows.count / panel / 8, warpgroups), most_block_panels));
  const dim3 grid(static_cast<unsigned>(
                      divide_up(pairs.queries.first % 8 + pairs.queries.count, panels * panel)),
                  static_cast<unsigned>(divide_up(pairs.rows.first % panel + pairs.rows.count,
                                                  block_panels * panel)));
  kernel<<<grid, block_threads, panels * panel_bytes, stream>>>(pairs, coefficients, out,
                                                                block_panels);
  return true;
}

}  // namespace pgexact::cuda
