// The product of a query with one row of an index part, for kernels that read scattered rows.
#pragma once

#include "device/cuda/layout.h"
#include "device/cuda/scan_kernels.h"
#include "device/cuda/warp.cuh"

namespace pgexact::cuda {

// A whole warp must call it, and each thread gets the result. `factors` has the query's codes,
// which zeros pad to the part's code_dims.
__device__ __forceinline__ int row_dot(const PartView& part, const int16_t* factors,
                                       uint32_t slot) {
  const size_t code_dims = part.code_dims;
  const unsigned lane = threadIdx.x % 32;
  // Each 16 bytes have 8 of this row, and 8 of the row that is 8 slots away.
  const bool second = slot % 16 >= 8;
  int dot = 0;
#pragma unroll 4
  for (size_t dim = lane / 4 * 32 + lane % 4 * 4; dim < code_dims; dim += 256) {
    const int4 words = __ldg(
        reinterpret_cast<const int4*>(part.codes + row_code_offset(slot & ~8U, dim, code_dims)));
    const int2 low = __ldg(reinterpret_cast<const int2*>(factors + dim));
    const int2 high = __ldg(reinterpret_cast<const int2*>(factors + dim + 16));
    dot = __dp2a_lo(low.x, second ? words.y : words.x, dot);
    dot = __dp2a_hi(low.y, second ? words.y : words.x, dot);
    dot = __dp2a_lo(high.x, second ? words.w : words.z, dot);
    dot = __dp2a_hi(high.y, second ? words.w : words.z, dot);
  }
  return fold_sum<32>(dot);
}

}  // namespace pgexact::cuda
