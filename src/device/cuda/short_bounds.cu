// Kernels that write short codes, code queries for them, and bound every slot by them. The blocks
// lie as they do on the host, and go straight into tensor-core registers.
#include <bit>

#include "device/cuda/short_kernels.h"
#include "device/cuda/warp.cuh"

namespace pgexact::cuda {
namespace {

constexpr unsigned block_threads = 128;
constexpr unsigned block_rows = ShortLayout::block_rows;
constexpr unsigned line_bytes = ShortLayout::line_bytes;
constexpr unsigned panel_columns = simd::RightFactor::panel_columns;

// A warp takes four blocks of rows, and a thread two rows of one of them.
constexpr unsigned warp_blocks = 4;
constexpr unsigned warp_rows = warp_blocks * block_rows;
constexpr unsigned most_pairs = 4;  // of queries, for a warp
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
  const float* panel = pass.view.rotation + blockIdx.x * panel_columns * dims;
  for (size_t dim = threadIdx.x; dim < pass.part.code_dims; dim += blockDim.x) {
    if (dim < dims) prefetch(panel + dim * panel_columns);
    codes[dim] = dim < dims ? pass.host_codes[index * dims + dim] : int16_t{0};
    if (blockIdx.x == 0) pass.query_codes[index * pass.part.code_dims + dim] = codes[dim];
  }
  __syncthreads();
  const unsigned lane = threadIdx.x % 32;
  const unsigned warp = threadIdx.x / 32;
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
  if (threadIdx.x == 32) pass.coefficients[index] = pass.host_coefficients[index];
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

// A warp's products with `pairs` pairs of queries. A product of tensor cores has eight columns, and
// a thread gets two of them. Each block meets the pair in two columns of its own and zeros in the
// others, so that every thread ends up with other rows, however few the queries.
template <unsigned pairs>
struct Products {
  // A step takes four lines, a thread one of them.
  template <unsigned section>
  __device__ __forceinline__ void add(const ShortView& view, const ShortWeights* weights,
                                      unsigned last) {
    constexpr unsigned bits = ShortLayout::bits[section];
    constexpr unsigned line_dims = 32 / bits;
    constexpr uint32_t mask = 0x01010101U * ((1U << bits) - 1);
    const auto lines = static_cast<unsigned>(view.coding.layout.dims[section]) / line_dims;
    int dots[pairs][4] = {};
#pragma unroll 2
    for (unsigned first = 0; first < lines; first += 4) {
      const bool inside = first + threadIdx.x % 4 < lines;
      const unsigned line = inside ? first + threadIdx.x % 4 : first;
      uint2 words[warp_blocks];
#pragma unroll
      for (unsigned b = 0; b < warp_blocks; ++b) {
        words[b] = stream_load(
            reinterpret_cast<const uint2*>(rows + b * view.block_bytes + line * line_bytes));
      }
#pragma unroll
      for (unsigned i = 0; i < 4 / bits; ++i) {
        uint2 factors[pairs];
#pragma unroll
        for (unsigned p = 0; p < pairs; ++p) {
          factors[p] = __ldg(
              reinterpret_cast<const uint2*>(codes + query_offsets[p] + line * line_dims) + i);
        }
#pragma unroll
        for (unsigned b = 0; b < warp_blocks; ++b) {
          const uint32_t even = words[b].x >> 4 * i;
          const uint32_t odd = words[b].y >> 4 * i;
          const uint4 unpacked{even & mask, odd & mask, even >> bits & mask, odd >> bits & mask};
          const bool own = inside && threadIdx.x % 32 / 8 == b;
#pragma unroll
          for (unsigned p = 0; p < pairs; ++p) {
            multiply_add(dots[p], unpacked, own ? factors[p].x : 0, own ? factors[p].y : 0);
          }
        }
      }
    }
    rows += lines * line_bytes;
    codes += lines * line_dims;
#pragma unroll
    for (unsigned i = 0; i < 4 * pairs; ++i) {
      float& estimate = estimates[i / 4 * 2 + i % 2][i / 2 % 2];
      estimate = fmaf(__ldg(&weights[min(i / 4 * 2 + i % 2, last)].scales[section]),
                      static_cast<float>(dots[i / 4][i % 4]), estimate);
    }
  }

  const std::byte* rows;  // the thread's two words of the first block's next line
  const int8_t* codes;
  unsigned query_offsets[pairs];  // in `codes`, of the queries that the thread supplies
  float estimates[2 * pairs][2];  // by query, then row
};

// Neighbouring blocks take the same rows for different queries.
template <unsigned pairs>
__global__ void __launch_bounds__(block_threads)
    short_bounds(const __grid_constant__ ShortPass pass) {
  const unsigned tiles = (pass.queries + 2 * pairs - 1) / (2 * pairs);
  const unsigned first_query = blockIdx.x % tiles * 2 * pairs;
  const size_t slots = size_t{pass.groups} * slot_group;
  const size_t warp = size_t{blockIdx.x / tiles} * (block_threads / 32) + threadIdx.x / 32;
  if (warp * warp_rows >= slots) return;
  const ShortView& view = pass.view;
  const unsigned lane = threadIdx.x % 32;
  const unsigned last = min(2 * pairs, pass.queries - first_query) - 1;
  if (pass.all_leave_out(first_query, last + 1, static_cast<uint32_t>(warp * warp_rows), 2)) {
    for (size_t q = first_query; q <= first_query + last; ++q) {
      const size_t place = q * slots + warp * warp_rows;
      reinterpret_cast<float2*>(pass.gaps + place)[lane] = {NAN, NAN};
      if (lane < 8) pass.guesses[place / slots_per_guess + lane] = NAN;
    }
    return;
  }
  const std::byte* start = view.codes + warp * warp_blocks * view.block_bytes;
  for (unsigned at = lane * 128; at < warp_blocks * view.block_bytes; at += 32 * 128)
    prefetch(start + at);
  const uint32_t slot = guessed_slot(static_cast<uint32_t>(warp * 8 + lane / 4), lane % 4 * 2);
  const auto* head = reinterpret_cast<const uint2*>(start + lane % 4 * view.block_bytes) + lane / 4;
  const uint2 lengths = stream_load(head);
  const uint2 offsets = stream_load(head + 8);
  const uint2 errors = stream_load(head + 16);
  const ShortBlock block = view.blocks[slot / block_rows];

  const unsigned first = pass.range_of(slot) * pass.queries + first_query;
  Products<pairs> products{start + sizeof(ShortRows) + lane / 4 * sizeof(uint2),
                           pass.short_codes + first * view.rotated_dims};
#pragma unroll
  for (unsigned p = 0; p < pairs; ++p)
    products.query_offsets[p] = min(2 * p + lane / 4 % 2, last) * view.rotated_dims;
  products.template add<0>(view, pass.weights + first, last);
  products.template add<1>(view, pass.weights + first, last);
  products.template add<2>(view, pass.weights + first, last);

  const ShortRow rows[2] = {
      short_row(block, __uint_as_float(lengths.x), __uint_as_float(offsets.x), errors.x),
      short_row(block, __uint_as_float(lengths.y), __uint_as_float(offsets.y), errors.y)};
#pragma unroll
  for (unsigned q = 0; q < 2 * pairs; ++q) {
    if (q > last) break;
    const ShortWeights weights = load_once(pass.weights + first + q);
    const RangeQuery query = load_once(pass.coefficients + first + q);
    const uint32_t mask_word = pass.mask_word(first_query + q, slot);
    float least[2];
    float guess = NAN;
#pragma unroll
    for (unsigned i = 0; i < 2; ++i) {
      const ShortGaps gaps =
          short_gaps(query.coefficients, weights, rows[i], weights.shift + products.estimates[q][i],
                     is_left_out(query, mask_word, slot + i));
      least[i] = gaps.least;
      guess =
          fminf(guess, __uint_as_float((__float_as_uint(gaps.guess) & ~7U) | (lane % 4 * 2 + i)));
    }
    const size_t place = (first_query + q) * slots + slot;
    *reinterpret_cast<float2*>(pass.gaps + place) = {least[0], least[1]};
    guess = fold<4>(guess, [](float a, float b) { return fminf(a, b); });
    if (lane % 4 == 0) pass.guesses[place / warp_rows * 8 + lane / 4] = guess;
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
  const unsigned pairs = std::min(most_pairs, std::bit_ceil((pass.queries + 1) / 2));
  const std::array kernels{short_bounds<1>, short_bounds<2>, short_bounds<4>};
  const size_t blocks = divide_up(pass.groups * slot_group, warp_rows * block_threads / 32) *
                        divide_up(pass.queries, 2 * pairs);
  kernels.at(std::countr_zero(pairs))<<<static_cast<unsigned>(blocks), block_threads, 0, stream>>>(
      pass);
}

}  // namespace pgexact::cuda
