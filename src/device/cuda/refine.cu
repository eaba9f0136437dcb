// Kernels that turn the bounds of short codes into a batch, by reading the int8 codes of the seeds
// and then of the survivors.
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

#include "device/cuda/row_dot.cuh"
#include "device/cuda/short_kernels.h"

namespace pgexact::cuda {
namespace {

constexpr unsigned block_threads = 256;
constexpr unsigned thread_slots = ShortLayout::block_rows;  // in list_survivors()
constexpr unsigned refining_blocks = 1024;

// A whole warp reads the row. The mask was applied with the short codes.
__device__ Candidate int8_candidate(const ShortPass& pass, unsigned query, uint32_t slot) {
  const size_t index = pass.range_of(slot) * pass.queries + query;
  const RowCoefficients row = pass.part.coefficients[slot];
  const int dot = row_dot(pass.part, pass.query_codes + index * pass.part.code_dims, slot);
  return requested_candidate(pass.coefficients[index], pass.requests[query].from, 0, row, dot,
                             slot);
}

// A block takes one bin of one query.
__global__ void __launch_bounds__(block_threads)
    find_seeds(const __grid_constant__ ShortPass pass) {
  using Reduce = cub::BlockReduce<Candidate, block_threads>;
  __shared__ Reduce::TempStorage storage;
  const size_t count = size_t{pass.groups} * slot_group / slots_per_guess;
  const float* guesses = pass.guesses + blockIdx.y * count;
  Candidate best = no_candidate;
#pragma unroll 8
  for (uint32_t i = threadIdx.x * pass.bins + blockIdx.x; i < count;
       i += block_threads * pass.bins) {
    const float guess = guesses[i];
    if (!isnan(guess)) best = min(best, make_candidate(guess, guessed_slot(i, as_uint(guess))));
  }
  best = Reduce(storage).Reduce(best, [](Candidate a, Candidate b) { return min(a, b); });
  if (threadIdx.x >= 32) return;
  best = __shfl_sync(whole_warp, best, 0);
  if (best != no_candidate) best = int8_candidate(pass, blockIdx.y, slot_of(best));
  if (threadIdx.x == 0) pass.seeds[blockIdx.y * pass.bins + blockIdx.x] = best;
}

// Each warp ranks one seed.
__global__ void __launch_bounds__(block_threads)
    find_limits(const __grid_constant__ ShortPass pass) {
  const Candidate* seeds = pass.seeds + blockIdx.y * pass.bins;
  const Candidate seed = seeds[(blockIdx.x * block_threads + threadIdx.x) / 32];
  uint32_t under = 0;
#pragma unroll 4
  for (unsigned i = threadIdx.x % 32; i < pass.bins; i += 32) under += seeds[i] < seed ? 1 : 0;
  if (fold_sum<32>(under) == pass.requests[blockIdx.y].least && seed != no_candidate &&
      threadIdx.x % 32 == 0) {
    pass.tallies[blockIdx.y].limit = seed;
  }
}

// Survivors come in clusters, so they are listed first, and then shared evenly among the warps.
__global__ void __launch_bounds__(block_threads)
    list_survivors(const __grid_constant__ ShortPass pass) {
  using Scan = cub::BlockScan<uint32_t, block_threads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage storage;
  __shared__ uint32_t start;
  SeededResult& tally = pass.tallies[blockIdx.y];
  const size_t slots = size_t{pass.groups} * slot_group;
  const size_t first = (size_t{blockIdx.x} * block_threads + threadIdx.x) * thread_slots;
  const Candidate limit = tally.limit;
  uint32_t kept = 0;
  if (first < slots) {
    float gaps[thread_slots];
#pragma unroll
    for (unsigned i = 0; i < thread_slots; i += 4) {
      const float4 four =
          *reinterpret_cast<const float4*>(pass.gaps + blockIdx.y * slots + first + i);
      memcpy(gaps + i, &four, sizeof four);
    }
    const ShortBlock block = pass.view.blocks[first / thread_slots];
    const BoundCoefficients query =
        pass.coefficients[pass.range_of(static_cast<uint32_t>(first)) * pass.queries + blockIdx.y]
            .coefficients;
    float least = NAN;
#pragma unroll
    for (const float gap : gaps) least = fminf(least, gap);
    if (survives(query, block, least, limit)) {
#pragma unroll
      for (unsigned i = 0; i < thread_slots; ++i)
        kept |= (survives(query, block, gaps[i], limit) ? 1U : 0U) << i;
    }
  }
  uint32_t place = 0;
  uint32_t total = 0;
  Scan(storage).ExclusiveSum(static_cast<uint32_t>(__popc(kept)), place, total);
  if (threadIdx.x == 0) start = atomicAdd(&tally.survived, total);
  __syncthreads();
  if (start + total > pass.most_survivors) return;
  uint32_t* out = pass.survivors + size_t{blockIdx.y} * pass.most_survivors + start + place;
  for (; kept != 0; kept &= kept - 1) {
    *out++ = static_cast<uint32_t>(first) + __ffs(static_cast<int>(kept)) - 1;
  }
}

__global__ void __launch_bounds__(block_threads) refine(const __grid_constant__ ShortPass pass) {
  const unsigned query = blockIdx.y;
  SeededResult& tally = pass.tallies[query];
  const uint32_t count = tally.survived;
  const Candidate limit = tally.limit;
  if (count > pass.most_survivors) return;
  const uint32_t* survivors = pass.survivors + size_t{query} * pass.most_survivors;
  for (uint32_t i = (blockIdx.x * block_threads + threadIdx.x) / 32; i < count;
       i += gridDim.x * block_threads / 32) {
    const Candidate candidate = int8_candidate(pass, query, survivors[i]);
    if (candidate >= limit || threadIdx.x % 32 != 0) continue;
    const uint32_t place = atomicAdd(&tally.found, 1U);
    if (place < most_seeded_candidates)
      pass.out[query * most_seeded_candidates + place] = candidate;
  }
}

__global__ void publish(const __grid_constant__ ShortPass pass) {
  SeededResult result = pass.tallies[threadIdx.x];
  if (result.survived > pass.most_survivors) result.found = UINT32_MAX;
  pass.results[threadIdx.x] = result;
}

}  // namespace

void launch_refine(cudaStream_t stream, const ShortPass& pass) {
  const auto grid = [&](size_t blocks) {
    return dim3(static_cast<unsigned>(blocks), pass.queries);
  };
  find_seeds<<<grid(pass.bins), block_threads, 0, stream>>>(pass);
  find_limits<<<grid(pass.bins * 32 / block_threads), block_threads, 0, stream>>>(pass);
  list_survivors<<<grid(divide_up(pass.groups * slot_group, block_threads * thread_slots)),
                   block_threads, 0, stream>>>(pass);
  refine<<<grid(std::max(refining_blocks / pass.queries, refining_blocks / 4)), block_threads, 0,
           stream>>>(pass);
  publish<<<1, pass.queries, 0, stream>>>(pass);
}

}  // namespace pgexact::cuda
