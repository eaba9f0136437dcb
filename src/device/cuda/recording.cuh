// The end of a kernel that has a thread for each slot of a group, and one query.
#pragma once

#include "device/cuda/scan_kernels.h"
#include "device/cuda/warp.cuh"

namespace pgexact::cuda {

// Leaves the slot's bound and the group's smallest candidate. The whole block must call it.
__device__ inline void record(const Pass& pass, unsigned query, uint32_t slot,
                              Candidate candidate) {
  __shared__ Candidate warp_minima[slot_group / 32];
  pass.bounds[size_t{query} * pass.groups * slot_group + slot] =
      static_cast<uint32_t>(candidate >> 32);
  candidate = fold<32>(candidate, [](Candidate a, Candidate b) { return min(a, b); });
  if (threadIdx.x % 32 == 0) warp_minima[threadIdx.x / 32] = candidate;
  __syncthreads();
  if (threadIdx.x == 0) {
    pass.minima[size_t{query} * pass.groups + slot / slot_group] =
        min(min(warp_minima[0], warp_minima[1]), min(warp_minima[2], warp_minima[3]));
  }
}

}  // namespace pgexact::cuda
