// Selects each query's smallest candidates without reading most bounds.
//
// If m groups have a minimum under some limit, then at least m candidates are under it, and all
// that are lie in those groups. So one selection among the minima and one among the bounds of the
// chosen groups give the answer, for any m.
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

#include "device/cuda/scan_kernels.h"

namespace pgexact::cuda {
namespace {

constexpr unsigned block_threads = 1024;  // also the buckets of a histogram

struct Extent {
  Candidate least;
  Candidate most;
  uint32_t count;
};

using Reduce = cub::BlockReduce<Extent, block_threads>;
using Scan = cub::BlockScan<uint32_t, block_threads, cub::BLOCK_SCAN_WARP_SCANS>;

struct Shared {
  Reduce::TempStorage reduce;
  Scan::TempStorage scan;
  uint32_t histogram[block_threads];
  Extent extent;
  uint32_t bucket;
  uint32_t before_bucket;
  uint32_t through_bucket;
  uint32_t gathered;
};

// Calls use(index, value) for each value under `limit`, a few loads at a time.
template <class Value, class Use>
__device__ __forceinline__ void for_each_under(Candidate limit, uint32_t count, Value value,
                                               Use use) {
  constexpr unsigned unroll = 8;
  for (size_t first = threadIdx.x; first < count; first += unroll * block_threads) {
    Candidate found[unroll];
#pragma unroll
    for (unsigned i = 0; i < unroll; ++i) {
      const size_t index = first + i * block_threads;
      found[i] = index < count ? value(static_cast<uint32_t>(index)) : no_candidate;
    }
#pragma unroll
    for (unsigned i = 0; i < unroll; ++i) {
      if (found[i] < limit) use(static_cast<uint32_t>(first + i * block_threads), found[i]);
    }
  }
}

// Lowers `limit` until at most 2 × wanted values are under it, and no further than to `wanted`.
// Each round narrows down to the bucket in which the wanted-th value falls.
template <class Value>
__device__ Candidate tighten(Shared& shared, Candidate limit, uint32_t count, Value value,
                             uint32_t wanted) {
  Extent mine{no_candidate, 0, 0};
  for_each_under(limit, count, value, [&](uint32_t, Candidate found) {
    mine = {min(mine.least, found), max(mine.most, found), mine.count + 1};
  });
  mine = Reduce(shared.reduce).Reduce(mine, [](const Extent& a, const Extent& b) {
    return Extent{min(a.least, b.least), max(a.most, b.most), a.count + b.count};
  });
  if (threadIdx.x == 0) shared.extent = mine;
  __syncthreads();
  if (shared.extent.count <= 2 * wanted) return limit;

  Candidate low = shared.extent.least;
  limit = shared.extent.most + 1;
  uint32_t under_low = 0;
  while (true) {
    const int shift = max(0, 64 - __clzll(static_cast<long long>(limit - 1 - low)) - 10);
    shared.histogram[threadIdx.x] = 0;
    __syncthreads();
    for_each_under(limit, count, value, [&](uint32_t, Candidate found) {
      if (found >= low) atomicAdd(&shared.histogram[(found - low) >> shift], 1U);
    });
    __syncthreads();
    const uint32_t inside = shared.histogram[threadIdx.x];
    uint32_t before = 0;
    Scan(shared.scan).ExclusiveSum(inside, before);
    before += under_low;
    if (before < wanted && before + inside >= wanted) {
      shared.bucket = threadIdx.x;
      shared.before_bucket = before;
      shared.through_bucket = before + inside;
    }
    __syncthreads();
    low += Candidate{shared.bucket} << shift;
    limit = low + min(Candidate{1} << shift, limit - low);
    under_low = shared.before_bucket;
    if (shared.through_bucket <= 2 * wanted) return limit;
  }
}

// Makes the Batch of the block's query from the values under `limit`. shared.gathered must be 0.
template <class Value>
__device__ void gather_batch(Shared& shared, const SelectingPass& pass, Candidate limit,
                             uint32_t count, Value value) {
  const PassQuery query = pass.device_queries[blockIdx.x];
  limit = tighten(shared, limit, count, value, query.wanted);
  for_each_under(limit, count, value, [&](uint32_t, Candidate found) {
    pass.out[query.out_offset + atomicAdd(&shared.gathered, 1U)] = found;
  });
  __syncthreads();
  if (threadIdx.x == 0) pass.results[blockIdx.x] = {limit, shared.gathered};
}

// Each thread block selects for one query.
__global__ void __launch_bounds__(block_threads) select(Pass pass) {
  __shared__ Shared shared;
  const PassQuery query = pass.device_queries[blockIdx.x];
  const Candidate* minima = pass.minima + size_t{blockIdx.x} * pass.groups;
  const uint32_t* bounds = pass.bounds + size_t{blockIdx.x} * pass.groups * slot_group;
  uint32_t* chosen = pass.chosen + query.out_offset;
  if (threadIdx.x == 0) shared.gathered = 0;

  const auto minimum = [&](uint32_t group) { return minima[group]; };
  const Candidate limit = tighten(shared, no_candidate, pass.groups, minimum, query.wanted);
  for_each_under(limit, pass.groups, minimum, [&](uint32_t group, Candidate) {
    chosen[atomicAdd(&shared.gathered, 1U)] = group;
  });
  __syncthreads();
  const uint32_t slots = shared.gathered * slot_group;
  __syncthreads();
  if (threadIdx.x == 0) shared.gathered = 0;

  const auto candidate = [&](uint32_t index) {
    const uint32_t slot = chosen[index / slot_group] * slot_group + index % slot_group;
    const uint32_t bound = bounds[slot];
    return bound == UINT32_MAX ? no_candidate : Candidate{bound} << 32 | slot;
  };
  gather_batch(shared, pass, limit, slots, candidate);
}

__global__ void __launch_bounds__(block_threads) select_listed(ListedPass pass) {
  __shared__ Shared shared;
  const uint32_t count = pass.counts[blockIdx.x];
  if (threadIdx.x == 0) {
    pass.kept[blockIdx.x] = count;
    shared.gathered = 0;
  }
  if (count > pass.most_listed) return;
  const Candidate* candidates = pass.candidates + size_t{blockIdx.x} * pass.most_listed;
  gather_batch(shared, pass, no_candidate, count, [&](uint32_t i) { return candidates[i]; });
}

}  // namespace

void launch_select(cudaStream_t stream, const Pass& pass) {
  select<<<pass.queries, block_threads, 0, stream>>>(pass);
}

void launch_select(cudaStream_t stream, const ListedPass& pass) {
  select_listed<<<pass.queries, block_threads, 0, stream>>>(pass);
}

}  // namespace pgexact::cuda
