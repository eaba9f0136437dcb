// Passes that tensor cores cannot help: under L1, over bit strings, and over sparse rows. A thread
// takes one slot for one query. The blocks of a group's queries are neighbours, and so share its
// codes in the L2 cache.
#include "codec/bits/formulas.h"
#include "codec/l1/formulas.h"
#include "codec/sparse/formulas.h"
#include "device/cuda/layout.h"
#include "device/cuda/recording.cuh"

namespace pgexact::cuda {
namespace {

// A slot's code. Its next chunk is 32 further on.
__device__ const uint4* chunks_of(const PartView& part, uint32_t slot) {
  return reinterpret_cast<const uint4*>(part.codes + plain_code_offset(slot, 0, part.code_dims));
}

template <class Header>
__device__ Header header_at(const PartView& part, uint32_t slot) {
  return load_once(reinterpret_cast<const Header*>(part.coefficients) + slot);
}

__device__ const std::byte* query_at(const Pass& pass, PlainQueries queries, unsigned range,
                                     unsigned query) {
  return queries.data + (size_t{range} * pass.queries + query) * queries.size;
}

struct L1Bound {
  __device__ float operator()(const Pass& pass, const std::byte* query, unsigned /*number*/,
                              uint32_t slot) const {
    const auto row = header_at<RowCoefficients>(pass.part, slot);
    const uint4* chunks = chunks_of(pass.part, slot);
    const auto* residual = reinterpret_cast<const float4*>(query + sizeof(L1Query));
    float sums[4] = {};
#pragma unroll 4
    for (unsigned i = 0; i < pass.part.code_dims / plain_chunk; ++i) {
      const uint4 chunk = stream_load(chunks + 32 * i);
      const uint32_t words[] = {chunk.x, chunk.y, chunk.z, chunk.w};
#pragma unroll
      for (unsigned word = 0; word < 4; ++word) {
        const float4 four = __ldg(residual + 4 * i + word);
        const float values[] = {four.x, four.y, four.z, four.w};
#pragma unroll
        for (unsigned byte = 0; byte < 4; ++byte) {
          // In the low byte of 2²³, which is quicker than a conversion.
          const uint32_t shifted =
              __byte_perm(words[word] ^ 0x80808080U, 0x4b000000U, 0x7540 + byte);
          sums[byte] += fabsf(fmaf(-row.scale, as_float(shifted) - 8388736.0F, values[byte]));
        }
      }
    }
    return l1_bound(load_once(reinterpret_cast<const L1Query*>(query)), row,
                    (sums[0] + sums[1]) + (sums[2] + sums[3]));
  }
};

struct BitBound {
  __device__ float operator()(const Pass& pass, const std::byte* query, unsigned /*number*/,
                              uint32_t slot) const {
    const auto count = header_at<BitCount>(pass.part, slot);
    const uint4* chunks = chunks_of(pass.part, slot);
    const auto* bits = reinterpret_cast<const uint4*>(query + sizeof(BitQuery));
    int common = 0;
#pragma unroll 8
    for (unsigned i = 0; i < pass.part.code_dims / plain_chunk; ++i) {
      const uint4 a = stream_load(chunks + 32 * i);
      const uint4 b = __ldg(bits + i);
      common += __popc(a.x & b.x) + __popc(a.y & b.y) + __popc(a.z & b.z) + __popc(a.w & b.w);
    }
    return bit_bound(load_once(reinterpret_cast<const BitQuery*>(query)), count, common);
  }
};

struct SparseBound {
  const float* overlaps;

  __device__ float operator()(const Pass& pass, const std::byte* query, unsigned number,
                              uint32_t slot) const {
    const auto first = header_at<SparseHeader>(pass.part, slot);
    if (is_later_slot(first)) return INFINITY;
    const uint32_t end = pass.coefficients[pass.range_of(slot) * pass.queries].end_slot;
    const float* own = overlaps + size_t{number} * pass.groups * slot_group;
    float overlap = own[slot];
    while (++slot < end && is_later_slot(header_at<SparseHeader>(pass.part, slot)))
      overlap += own[slot];
    return sparse_bound(reinterpret_cast<const SparseQuery*>(query)->size, first, overlap);
  }
};

template <class Bound>
__global__ void __launch_bounds__(slot_group)
    bound_slots(Pass pass, PlainQueries queries, Bound bound) {
  const unsigned query = blockIdx.x % pass.queries;
  const uint32_t slot = blockIdx.x / pass.queries * slot_group + threadIdx.x;
  const unsigned range = pass.range_of(slot);
  Candidate candidate = no_candidate;
  if (!is_left_out(pass.coefficients[range * pass.queries], pass.mask_word(query, slot), slot)) {
    const float found = bound(pass, query_at(pass, queries, range, query), query, slot);
    if (found != INFINITY) candidate = make_candidate(found, slot);
  }
  record(pass, query, slot, candidate < pass.device_queries[query].from ? no_candidate : candidate);
}

constexpr unsigned table_bytes = 65536;
constexpr unsigned overlap_threads = 1024;

// Looking keys up is most of the work, so a block keeps the query's table in shared memory and
// takes many slots. A sparse query is the same for every range.
__global__ void __launch_bounds__(overlap_threads)
    find_overlaps(Pass pass, PlainQueries queries, float* overlaps) {
  extern __shared__ uint4 table_chunks[];
  const auto& query = *reinterpret_cast<const SparseQuery*>(query_at(pass, queries, 0, blockIdx.x));
  for (unsigned i = threadIdx.x; i < table_bytes / sizeof(uint4); i += overlap_threads)
    table_chunks[i] = reinterpret_cast<const uint4*>(query.magnitudes)[i];
  __syncthreads();
  const auto* table = reinterpret_cast<const uint8_t*>(table_chunks);
  const bool is_l1 = query.metric == Metric::l1;
  const float query_scale = query.scale;
  const size_t slots = size_t{pass.groups} * slot_group;
  for (size_t slot = blockIdx.y * overlap_threads + threadIdx.x; slot < slots;
       slot += gridDim.y * overlap_threads) {
    const float scale = header_at<SparseHeader>(pass.part, slot).scale;
    uint32_t words[sizeof(SparseCode) / 4];
#pragma unroll
    for (unsigned i = 0; i < sizeof(SparseCode) / plain_chunk; ++i) {
      const uint4 chunk = stream_load(chunks_of(pass.part, slot) + 32 * i);
      words[4 * i] = chunk.x;
      words[4 * i + 1] = chunk.y;
      words[4 * i + 2] = chunk.z;
      words[4 * i + 3] = chunk.w;
    }
    uint32_t product = 0;
    float lesser = 0;
#pragma unroll
    for (unsigned i = 0; i < slot_nonzeros; ++i) {
      const uint32_t x = table[words[i / 2] >> i % 2 * 16 & 0xffff];
      const uint32_t y = words[slot_nonzeros / 2 + i / 4] >> i % 4 * 8 & 0xff;
      product += x * y;
      if (is_l1) lesser += fminf(x * query_scale, y * scale);
    }
    overlaps[blockIdx.x * slots + slot] = is_l1 ? lesser : product * (scale * query_scale);
  }
}

template <class Bound>
void launch(cudaStream_t stream, const Pass& pass, PlainQueries queries, Bound bound) {
  bound_slots<<<pass.groups * pass.queries, slot_group, 0, stream>>>(pass, queries, bound);
}

}  // namespace

void launch_l1_bounds(cudaStream_t stream, const Pass& pass, PlainQueries queries) {
  launch(stream, pass, queries, L1Bound{});
}

void launch_bit_bounds(cudaStream_t stream, const Pass& pass, PlainQueries queries) {
  launch(stream, pass, queries, BitBound{});
}

void launch_sparse_bounds(cudaStream_t stream, const Pass& pass, PlainQueries queries,
                          float* overlaps) {
  cudaFuncSetAttribute(find_overlaps, cudaFuncAttributeMaxDynamicSharedMemorySize, table_bytes);
  const dim3 grid(pass.queries, std::min(pass.groups / 64 + 1, 1024U));
  find_overlaps<<<grid, overlap_threads, table_bytes, stream>>>(pass, queries, overlaps);
  launch(stream, pass, queries, SparseBound{overlaps});
}

}  // namespace pgexact::cuda
