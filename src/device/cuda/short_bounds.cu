// Kernels that write short codes, code queries for them, and bound every slot by them. The blocks
// lie as they do on the host, and go straight into tensor-core registers.
#include "device/cuda/short_kernels.h"
#include "device/cuda/warp.cuh"

namespace pgexact::cuda {
namespace {

constexpr unsigned block_threads = 128;
constexpr unsigned block_rows = ShortLayout::block_rows;
constexpr unsigned line_bytes = ShortLayout::line_bytes;
constexpr unsigned panel_columns = simd::RightFactor::panel_columns;

// A warp takes four blocks of rows and eight queries. A thread has two rows of each block, and two
// of the queries.
constexpr unsigned warp_blocks = 4;
constexpr unsigned warp_rows = warp_blocks * block_rows;
constexpr unsigned warp_queries = 8;
static_assert(2 * warp_blocks == slots_per_guess && slot_group % warp_rows == 0);

__global__ void scatter(const uint32_t* numbers, size_t words, const uint32_t* from, size_t count,
                        uint32_t* to) {
  const size_t i = size_t{blockIdx.x} * block_threads + threadIdx.x;
  if (i < count) to[numbers[i / words] * words + i % words] = from[i];
}

// Fetches the queries from the host. A block takes one panel of the rotation, for one query in one
// range. It sums in float64, well within what the bound allows for float32.
__global__ void __launch_bounds__(1024) rotate_queries(const __grid_constant__ ShortPass pass) {
  extern __shared__ int16_t codes[];
  __shared__ double sums[32][panel_columns + 1];
  const size_t dims = pass.part.dims;
  const size_t index = blockIdx.y;
  for (size_t dim = threadIdx.x; dim < pass.part.code_dims; dim += blockDim.x) {
    codes[dim] = dim < dims ? pass.host_codes[index * dims + dim] : int16_t{0};
    if (blockIdx.x == 0) pass.query_codes[index * pass.part.code_dims + dim] = codes[dim];
  }
  if (blockIdx.x == 0 && threadIdx.x == blockDim.x - 1) {
    pass.coefficients[index] = pass.host_coefficients[index];
  }
  __syncthreads();
  const unsigned lane = threadIdx.x % 32;
  const unsigned warp = threadIdx.x / 32;
  const float* panel = pass.view.rotation + blockIdx.x * panel_columns * dims;
  double sum = 0;
#pragma unroll 8
  for (size_t dim = warp; dim < dims; dim += 32) {
    sum += double{panel[dim * panel_columns + lane]} * codes[dim];
  }
  sums[warp][lane] = sum;
  __syncthreads();
  sum = fold_sum<32>(sums[lane][warp]);
  if (lane == 0) {
    pass.rotated[index * pass.view.rotated_dims + blockIdx.x * panel_columns + warp] =
        static_cast<float>(sum);
  }
}

struct Warp {
  static constexpr size_t size = 32;
  size_t rank;

  __device__ static double sum(double value) { return fold_sum<32>(value); }
  __device__ static double largest(double value) {
    return fold<32>(value, [](double a, double b) { return fmax(a, b); });
  }
};

// A block takes one query in one range. All its threads fetch, and then one warp works alone.
__global__ void __launch_bounds__(1024) code_queries(const __grid_constant__ ShortPass pass) {
  extern __shared__ float fetched[];
  __shared__ double squares[32];
  const size_t index = blockIdx.x;
  const size_t count = pass.view.coding.layout.coded_dims();
  for (size_t i = threadIdx.x; i < count; i += blockDim.x) {
    fetched[i] = pass.rotated[index * pass.view.rotated_dims + i];
    fetched[count + i] = pass.view.coding.steps[i];
  }
  double own = 0;
  for (size_t dim = threadIdx.x; dim < pass.part.dims; dim += blockDim.x) {
    const double code = pass.query_codes[index * pass.part.code_dims + dim];
    own += code * code;
  }
  own = fold_sum<32>(own);
  if (threadIdx.x % 32 == 0) squares[threadIdx.x / 32] = own;
  __syncthreads();
  if (threadIdx.x >= 32) return;
  QueryCoding coding = pass.view.coding;
  coding.steps = fetched + count;
  const ShortWeights weights =
      code_query(Warp{threadIdx.x}, coding, fetched, fold_sum<32>(squares[threadIdx.x]),
                 pass.short_codes + index * pass.view.rotated_dims);
  if (threadIdx.x != 0) return;
  pass.weights[index] = weights;
  if (index < pass.queries) pass.tallies[index] = {no_candidate, 0, 0};
}

// Multiplies one section, and moves `rows` and `query` past it. A step takes four lines, a thread
// one of them. `rows` points at the thread's two words of a line.
template <unsigned bits>
__device__ __forceinline__ void multiply_section(unsigned dims, unsigned block_bytes,
                                                 const std::byte*& rows, const int8_t*& query,
                                                 int (&dots)[warp_blocks][4]) {
  constexpr unsigned line_dims = 32 / bits;
  constexpr uint32_t mask = 0x01010101U * ((1U << bits) - 1);
  const unsigned lines = dims / line_dims;
#pragma unroll 2
  for (unsigned first = 0; first < lines; first += 4) {
    const unsigned line = first + threadIdx.x % 4;
    uint2 words[warp_blocks] = {};
    uint2 factors[4 / bits] = {};
    if (line < lines) {
#pragma unroll
      for (unsigned b = 0; b < warp_blocks; ++b) {
        words[b] =
            stream_load(reinterpret_cast<const uint2*>(rows + b * block_bytes + line * line_bytes));
      }
#pragma unroll
      for (unsigned i = 0; i < 4 / bits; ++i) {
        factors[i] = __ldg(reinterpret_cast<const uint2*>(query + line * line_dims) + i);
      }
    }
#pragma unroll
    for (unsigned i = 0; i < 4 / bits; ++i) {
#pragma unroll
      for (unsigned b = 0; b < warp_blocks; ++b) {
        const uint32_t even = words[b].x >> 4 * i;
        const uint32_t odd = words[b].y >> 4 * i;
        multiply_add(dots[b], {even & mask, odd & mask, even >> bits & mask, odd >> bits & mask},
                     factors[i].x, factors[i].y);
      }
    }
  }
  rows += lines * line_bytes;
  query += dims;
}

// Neighbouring blocks take the same rows for different queries.
__global__ void __launch_bounds__(block_threads)
    short_bounds(const __grid_constant__ ShortPass pass) {
  const unsigned tiles = (pass.queries + warp_queries - 1) / warp_queries;
  const unsigned first_query = blockIdx.x % tiles * warp_queries;
  const size_t slots = size_t{pass.groups} * slot_group;
  const size_t warp = size_t{blockIdx.x / tiles} * (block_threads / 32) + threadIdx.x / 32;
  if (warp * warp_rows >= slots) return;
  const auto first_slot = static_cast<uint32_t>(warp * warp_rows);
  const unsigned pair = threadIdx.x % 32 / 4;
  const unsigned own_query = first_query + threadIdx.x % 4 * 2;
  const unsigned range_start = pass.range_of(first_slot) * pass.queries;
  const auto index_of = [&](unsigned query) { return range_start + min(query, pass.queries - 1); };

  const ShortView& view = pass.view;
  const std::byte* heads =
      view.codes + warp * warp_blocks * view.block_bytes + pair * sizeof(uint2);
  // The four threads of a pair of rows each fetch one block's values, and then trade them.
  const auto* head = reinterpret_cast<const uint2*>(heads + threadIdx.x % 4 * view.block_bytes);
  const uint2 values[3] = {stream_load(head), stream_load(head + 8), stream_load(head + 16)};
  const std::byte* rows = heads + sizeof(ShortRows);
  const int8_t* query = pass.short_codes + index_of(first_query + pair) * view.rotated_dims;
  const auto& dims = view.coding.layout.dims;
  int dots[ShortLayout::sections][warp_blocks][4] = {};
  multiply_section<4>(dims[0], view.block_bytes, rows, query, dots[0]);
  multiply_section<4>(dims[1], view.block_bytes, rows, query, dots[1]);
  multiply_section<2>(dims[2], view.block_bytes, rows, query, dots[2]);

#pragma unroll
  for (unsigned j = 0; j < 2; ++j) {
    if (first_query + j >= pass.queries) break;
    const bool real = own_query + j < pass.queries;
    const ShortWeights weights = pass.weights[index_of(own_query + j)];
    const RangeQuery coefficients = pass.coefficients[index_of(own_query + j)];
    Candidate guess = no_candidate;
#pragma unroll
    for (unsigned b = 0; b < warp_blocks; ++b) {
      const uint32_t slot = first_slot + b * block_rows + 2 * pair;
      const ShortBlock block = view.blocks[slot / block_rows];
      const uint32_t mask_word = real ? pass.mask_word(own_query + j, slot) : 0;
      uint32_t bounds[2];
#pragma unroll
      for (unsigned i = 0; i < 2; ++i) {
        const auto value = [&](unsigned n) {
          return __shfl_sync(whole_warp, i == 0 ? values[n].x : values[n].y, b, 4);
        };
        float estimate = weights.shift;
#pragma unroll
        for (unsigned s = 0; s < ShortLayout::sections; ++s) {
          estimate = fmaf(weights.scales[s], static_cast<float>(dots[s][b][2 * i + j]), estimate);
        }
        const ShortCandidates found = short_candidates(
            coefficients, weights, mask_word, block,
            {__uint_as_float(value(0)), __uint_as_float(value(1)), value(2)}, estimate, slot + i);
        bounds[i] = static_cast<uint32_t>(found.least >> 32);
        guess = min(guess, found.guess);
      }
      if (real) {
        *reinterpret_cast<uint2*>(pass.bounds + (own_query + j) * slots + slot) = {bounds[0],
                                                                                   bounds[1]};
      }
    }
    if (real) pass.guesses[((own_query + j) * slots + first_slot) / slots_per_guess + pair] = guess;
  }
}

}  // namespace

void launch_scatter(cudaStream_t stream, const uint32_t* numbers, size_t count,
                    std::span<const std::byte> pieces, void* to) {
  const size_t words = pieces.size() / sizeof(uint32_t);
  scatter<<<static_cast<unsigned>(divide_up(words, block_threads)), block_threads, 0, stream>>>(
      numbers, words / count, reinterpret_cast<const uint32_t*>(pieces.data()), words,
      static_cast<uint32_t*>(to));
}

void launch_short_bounds(cudaStream_t stream, const ShortPass& pass) {
  const unsigned coded = pass.queries * pass.ranges;
  rotate_queries<<<dim3(pass.view.rotated_dims / panel_columns, coded), 1024,
                   pass.part.code_dims * sizeof(int16_t), stream>>>(pass);
  code_queries<<<coded, 1024, 2 * pass.view.rotated_dims * sizeof(float), stream>>>(pass);
  const size_t blocks = divide_up(pass.groups * slot_group, warp_rows * block_threads / 32) *
                        divide_up(pass.queries, warp_queries);
  short_bounds<<<static_cast<unsigned>(blocks), block_threads, 0, stream>>>(pass);
}

}  // namespace pgexact::cuda
