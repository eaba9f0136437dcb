// Kernels that turn a pass's bounds for a query's tokens into bounds for documents.
#include "codec/tokens/formulas.h"
#include "device/cuda/recording.cuh"

namespace pgexact::cuda {
namespace {

constexpr unsigned tokens_at_once = 8;  // whose loads are in flight together

// A slot that is free or in no range has no bound.
__device__ bool starts_document(const Pass& pass, uint32_t slot) {
  return pass.bounds[slot] != UINT32_MAX && !is_later_token(pass.part.coefficients[slot]);
}

// A whole warp must call it.
__device__ uint32_t end_of_document(const Pass& pass, uint32_t first) {
  for (uint32_t next = first + 1;; next += 32) {
    const uint32_t slot = next + threadIdx.x % 32;
    const uint32_t ends =
        __ballot_sync(whole_warp, slot >= pass.groups * slot_group ||
                                      !is_later_token(pass.part.coefficients[slot]));
    if (ends != 0) return next + __ffs(static_cast<int>(ends)) - 1;
  }
}

// A warp takes the documents that start in its 32 slots, in turn.
__global__ void __launch_bounds__(slot_group)
    add_tokens(Pass pass, uint32_t tokens, bool is_first, float* sums) {
  const unsigned lane = threadIdx.x % 32;
  const uint32_t own_slot = blockIdx.x * slot_group + threadIdx.x;
  const size_t stride = size_t{pass.groups} * slot_group;
  for (uint32_t starts = __ballot_sync(whole_warp, starts_document(pass, own_slot)); starts != 0;
       starts &= starts - 1) {
    const uint32_t first = own_slot - lane + __ffs(static_cast<int>(starts)) - 1;
    const uint32_t end = end_of_document(pass, first);
    float sum = is_first ? 0 : sums[first];
    for (unsigned done = 0; done < pass.queries; done += tokens_at_once) {
      uint32_t least[tokens_at_once];
      for (uint32_t& one : least) one = UINT32_MAX;
      for (uint32_t slot = first + lane; slot < end; slot += 32) {
#pragma unroll
        for (unsigned i = 0; i < tokens_at_once; ++i)
          least[i] = min(least[i], pass.bounds[min(done + i, pass.queries - 1) * stride + slot]);
      }
#pragma unroll
      for (unsigned i = 0; i < tokens_at_once; ++i) {
        const uint32_t all = fold<32>(least[i], [](uint32_t a, uint32_t b) { return min(a, b); });
        if (done + i < pass.queries)
          sum = add_token_bound(sum, bound_of(Candidate{all} << 32), tokens);
      }
    }
    if (lane == 0) sums[first] = sum;
  }
}

__global__ void __launch_bounds__(slot_group)
    bound_documents(Pass pass, PassQuery query, const float* sums) {
  const uint32_t slot = blockIdx.x * slot_group + threadIdx.x;
  if (slot == 0) pass.device_queries[0] = query;
  const bool is_kept =
      starts_document(pass, slot) && (pass.mask_word(0, slot) >> slot % 32 & 1) == 0;
  const Candidate candidate = is_kept ? make_candidate(sums[slot], slot) : no_candidate;
  record(pass, 0, slot, candidate < query.from ? no_candidate : candidate);
}

}  // namespace

void launch_add_tokens(cudaStream_t stream, const Pass& pass, size_t done, size_t tokens,
                       float* sums) {
  add_tokens<<<pass.groups, slot_group, 0, stream>>>(pass, static_cast<uint32_t>(tokens), done == 0,
                                                     sums);
}

void launch_document_bounds(cudaStream_t stream, const Pass& pass, const float* sums) {
  bound_documents<<<pass.groups, slot_group, 0, stream>>>(pass, pass.host_queries[0], sums);
}

}  // namespace pgexact::cuda
