// Kernels of a pass for sieves that keep few slots: they list those slots, and read only their
// rows.
#include "device/cuda/row_dot.cuh"

namespace pgexact::cuda {
namespace {

constexpr unsigned listing_threads = 1024;
constexpr unsigned bounding_threads = 256;
constexpr unsigned bounding_blocks = 1024;
static_assert(max_ranges <= sifting_blocks);

// Copies one query in one range from the host.
__device__ void fetch_query(const ListedPass& pass, unsigned query, unsigned range) {
  const size_t index = range * pass.queries + query;
  if (threadIdx.x == 0) pass.coefficients[index] = pass.host_coefficients[index];
  if (threadIdx.x == 32 && range == 0) pass.device_queries[query] = pass.host_queries[query];
  for (size_t dim = threadIdx.x; dim < pass.part.code_dims; dim += blockDim.x) {
    pass.query_codes[index * pass.part.code_dims + dim] =
        dim < pass.part.dims ? pass.host_codes[index * pass.part.dims + dim] : int16_t{0};
  }
}

// Neighbouring blocks take the same slots for different queries. The first blocks also fetch those.
__global__ void __launch_bounds__(listing_threads)
    list_kept(const __grid_constant__ ListedPass pass) {
  const unsigned query = blockIdx.x;
  const PartView& part = pass.part;
  const size_t slots = size_t{pass.groups} * slot_group;
  for (size_t slot = blockIdx.y * listing_threads + threadIdx.x; slot < slots;
       slot += sifting_blocks * listing_threads) {
    if (!sieve_keeps(pass.sieves, query, part.values + value_place(slot, 0, part.columns),
                     slot_group)) {
      continue;
    }
    const uint32_t place = atomicAdd(pass.counts + query, 1U);
    if (place < pass.most_listed)
      pass.listed[size_t{query} * pass.most_listed + place] = static_cast<uint32_t>(slot);
  }
  if (blockIdx.y < pass.ranges) fetch_query(pass, query, blockIdx.y);
}

// A warp takes one row at a time.
__global__ void __launch_bounds__(bounding_threads)
    bound_listed(const __grid_constant__ ListedPass pass) {
  const unsigned query = blockIdx.y;
  const uint32_t count = pass.counts[query];
  if (count > pass.most_listed) return;
  const size_t first = size_t{query} * pass.most_listed;
  const Candidate from = pass.device_queries[query].from;
  for (uint32_t i = (blockIdx.x * bounding_threads + threadIdx.x) / 32; i < count;
       i += gridDim.x * bounding_threads / 32) {
    const uint32_t slot = pass.listed[first + i];
    const size_t index = pass.range_of(slot) * pass.queries + query;
    const RowCoefficients row = pass.part.coefficients[slot];
    const int dot = row_dot(pass.part, pass.query_codes + index * pass.part.code_dims, slot);
    if (threadIdx.x % 32 == 0) {
      pass.candidates[first + i] =
          requested_candidate(pass.coefficients[index], from, 0, row, dot, slot);
    }
  }
}

}  // namespace

void launch_listed_bounds(cudaStream_t stream, const ListedPass& pass) {
  list_kept<<<dim3(pass.queries, sifting_blocks), listing_threads, 0, stream>>>(pass);
  const unsigned blocks = std::max(bounding_blocks / pass.queries, bounding_blocks / 4);
  bound_listed<<<dim3(blocks, pass.queries), bounding_threads, 0, stream>>>(pass);
}

}  // namespace pgexact::cuda
