// Kernels that write an index part and make a pass over it. Memory bandwidth limits a pass, so
// codes go straight into tensor-core registers, once for all the queries of the pass.
#include "device/cuda/layout.h"
#include "device/cuda/scan_kernels.h"
#include "device/cuda/warp.cuh"

namespace pgexact::cuda {
namespace {

constexpr unsigned block_threads = 128;
constexpr unsigned warps = block_threads / 32;
static_assert(slot_group == warps * 32 && slot_group == tile_rows);

__device__ uint32_t* header_of(const PartView& part, size_t slot) {
  return reinterpret_cast<uint32_t*>(part.coefficients) + slot * part.header_words;
}

__device__ int8_t& code_at(const PartView& part, size_t slot, size_t byte) {
  return part.codes[part.is_plain ? plain_code_offset(slot, byte, part.code_dims)
                                  : row_code_offset(slot, byte, part.code_dims)];
}

__global__ void free_slots(PartView part, Range slots, uint4 free) {
  const size_t slot = slots.first + size_t{blockIdx.x} * block_threads + threadIdx.x;
  const uint32_t words[] = {free.x, free.y, free.z, free.w};
  for (size_t i = 0; slot < slots.end() && i < part.header_words; ++i)
    header_of(part, slot)[i] = words[i];
}

// Each warp writes one row.
__global__ void write_rows(PartView part, const uint32_t* slots, const uint32_t* headers,
                           const int8_t* codes, size_t count) {
  const size_t row = size_t{blockIdx.x} * warps + threadIdx.x / 32;
  if (row >= count) return;
  const unsigned lane = threadIdx.x % 32;
  if (lane < part.header_words)
    header_of(part, slots[row])[lane] = headers[row * part.header_words + lane];
  for (size_t dim = lane; dim < part.dims; dim += 32)
    code_at(part, slots[row], dim) = codes[row * part.dims + dim];
}

// Each warp reads one row.
__global__ void read_rows(PartView part, const uint32_t* slots, uint32_t* headers, int8_t* codes,
                          size_t count) {
  const size_t row = size_t{blockIdx.x} * warps + threadIdx.x / 32;
  if (row >= count) return;
  const unsigned lane = threadIdx.x % 32;
  if (lane < part.header_words)
    headers[row * part.header_words + lane] = header_of(part, slots[row])[lane];
  for (size_t dim = lane; dim < part.dims; dim += 32)
    codes[row * part.dims + dim] = code_at(part, slots[row], dim);
}

// Fetches the queries from the host. A block takes one query in one range.
__global__ void pack_queries(Pass pass) {
  const unsigned query = blockIdx.x;
  const unsigned range = blockIdx.y;
  const size_t dims = pass.part.dims;
  const size_t code_dims = pass.part.code_dims;
  const bool real = query < pass.queries;
  const size_t index = range * pass.queries + query;
  if (real && threadIdx.x == 0) pass.coefficients[index] = pass.host_coefficients[index];
  if (real && threadIdx.x == 32 && range == 0)
    pass.device_queries[query] = pass.host_queries[query];
  int8_t* out = pass.fragments + range * 2 * pass.width * code_dims;
  for (size_t dim = threadIdx.x; dim < code_dims; dim += blockDim.x) {
    const int code = real && dim < dims ? pass.host_codes[index * dims + dim] : 0;
    const int high = (code + 128) >> 8;
    out[query_code_offset(2 * query, dim, code_dims)] = static_cast<int8_t>(high);
    out[query_code_offset(2 * query + 1, dim, code_dims)] = static_cast<int8_t>(code - high * 256);
  }
}

// A block takes a group of slots, and a warp 32 of them.
template <int fragments>
__global__ void __launch_bounds__(block_threads) compute_bounds(Pass pass) {
  __shared__ Candidate warp_minima[fragments * fragment_queries][warps];
  const unsigned lane = threadIdx.x % 32;
  const unsigned warp = threadIdx.x / 32;
  const uint32_t group_slot = blockIdx.x * slot_group;
  const uint32_t first_slot = group_slot + warp * 32;
  const unsigned range = pass.range_of(group_slot);
  const RangeQuery* coefficients = pass.coefficients + range * pass.queries;

  const auto code_dims = static_cast<unsigned>(pass.part.code_dims);
  const auto* rows =
      reinterpret_cast<const uint4*>(pass.part.codes + size_t{first_slot} * code_dims) + lane;
  const auto* queries =
      reinterpret_cast<const uint4*>(pass.fragments + size_t{range} * 2 * pass.width * code_dims) +
      lane;
  RowCoefficients row_coefficients[4];
#pragma unroll
  for (int i = 0; i < 4; ++i)
    row_coefficients[i] = pass.part.coefficients[first_slot + i * 8 + lane / 4];

  // The next chunk's loads are in flight while this one is multiplied.
  const unsigned chunks =
      pass.all_leave_out(0, pass.queries, first_slot, 1) ? 0 : code_dims / chunk_dims;
  uint4 next[4] = {};
  const auto load = [&](unsigned chunk) {
#pragma unroll
    for (int i = 0; i < 4; ++i)
      next[i] = stream_load(rows + i / 2 * code_dims + chunk * 64 + i % 2 * 32);
  };
  int dots[2][fragments][4] = {};
  if (chunks > 0) load(0);
#pragma unroll 2
  for (unsigned chunk = 0; chunk < chunks; ++chunk) {
    const uint4 a[4] = {next[0], next[1], next[2], next[3]};
    if (chunk + 1 < chunks) load(chunk + 1);
#pragma unroll
    for (int n = 0; n < fragments; ++n) {
      const uint4 b = __ldg(queries + n * (code_dims / 2) + chunk * 32);
      multiply_add(dots[0][n], a[0], b.x, b.y);
      multiply_add(dots[1][n], a[2], b.x, b.y);
      multiply_add(dots[0][n], a[1], b.z, b.w);
      multiply_add(dots[1][n], a[3], b.z, b.w);
    }
  }

#pragma unroll
  for (int n = 0; n < fragments; ++n) {
    const unsigned query = n * fragment_queries + lane % 4;
    Candidate least = no_candidate;
    if (query < pass.queries) {
      const RangeQuery mine = coefficients[query];
      const Candidate from = pass.device_queries[query].from;
      uint32_t* bounds = pass.bounds + size_t{query} * pass.groups * slot_group;
      const uint32_t mask_word = pass.mask_word(query, first_slot);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const uint32_t slot = first_slot + i * 8 + lane / 4;
        const int* halves = &dots[i / 2][n][i % 2 * 2];
        // The high byte's product alone may overflow; the sum does not.
        const auto dot = static_cast<int32_t>(static_cast<uint32_t>(halves[0]) * 256 + halves[1]);
        const Candidate candidate =
            requested_candidate(mine, from, mask_word, row_coefficients[i], dot, slot);
        bounds[slot] = static_cast<uint32_t>(candidate >> 32);
        least = min(least, candidate);
      }
    }
    for (int step = 4; step < 32; step *= 2) {
      least = min(least, __shfl_xor_sync(whole_warp, least, step));
    }
    if (lane < 4) warp_minima[query][warp] = least;
  }
  __syncthreads();
  if (threadIdx.x < pass.queries) {
    const Candidate* found = warp_minima[threadIdx.x];
    pass.minima[size_t{threadIdx.x} * pass.groups + blockIdx.x] =
        min(min(found[0], found[1]), min(found[2], found[3]));
  }
}

}  // namespace

void launch_free_slots(cudaStream_t stream, const PartView& part, Range slots, uint4 free) {
  const auto blocks = static_cast<unsigned>(divide_up(slots.count, block_threads));
  free_slots<<<blocks, block_threads, 0, stream>>>(part, slots, free);
}

void launch_write(cudaStream_t stream, const PartView& part, const uint32_t* slots,
                  const EncodedRows& rows) {
  const auto blocks = static_cast<unsigned>(divide_up(rows.count, warps));
  write_rows<<<blocks, block_threads, 0, stream>>>(
      part, slots, reinterpret_cast<const uint32_t*>(rows.headers), codes_of(rows), rows.count);
}

void launch_read(cudaStream_t stream, const PartView& part, const uint32_t* slots, size_t count,
                 const RowSpace& out) {
  read_rows<<<static_cast<unsigned>(divide_up(count, warps)), block_threads, 0, stream>>>(
      part, slots, reinterpret_cast<uint32_t*>(out.headers), reinterpret_cast<int8_t*>(out.codes),
      count);
}

void launch_bounds(cudaStream_t stream, const Pass& pass) {
  pack_queries<<<dim3(pass.width, pass.ranges), 1024, 0, stream>>>(pass);
  auto kernel = compute_bounds<8>;
  if (pass.width == 4) kernel = compute_bounds<1>;
  if (pass.width == 8) kernel = compute_bounds<2>;
  if (pass.width == 16) kernel = compute_bounds<4>;
  kernel<<<pass.groups, block_threads, 0, stream>>>(pass);
}

}  // namespace pgexact::cuda
