// Joins bit strings. A thread takes one row and a few queries, whose words the whole warp reads.
#include "device/cuda/join_kernels.h"

namespace pgexact::cuda {
namespace {

constexpr unsigned block_threads = 256;
constexpr unsigned thread_queries = 16;

template <Metric metric>
__global__ void __launch_bounds__(block_threads)
    match_bits(PairsView pairs, const double* cutoffs, List<Match> out) {
  const size_t row = pairs.rows.first + size_t{blockIdx.x} * block_threads + threadIdx.x;
  if (row >= pairs.rows.end()) return;
  const auto words = static_cast<unsigned>((pairs.row_block.shape.dims + 63) / 64);
  const unsigned first = blockIdx.y * thread_queries;
  const unsigned count = min(thread_queries, static_cast<unsigned>(pairs.queries.count) - first);
  const auto* own = reinterpret_cast<const uint64_t*>(pairs.row_block.values) + row * words;
  const auto* queries = reinterpret_cast<const uint64_t*>(pairs.query_block.values) +
                        (pairs.queries.first + first) * words;
  uint32_t differing[thread_queries] = {};
  uint32_t common[thread_queries] = {};
  uint32_t unmet = ~0U << count;  // a bit for each pattern
  for (unsigned word = 0; word < words && unmet != ~0U; ++word) {
    const uint64_t bits = __ldg(own + word);
#pragma unroll
    for (unsigned i = 0; i < thread_queries; ++i) {
      const uint64_t other = __ldg(queries + min(i, count - 1) * words + word);
      if constexpr (metric == Metric::subset) {
        unmet |= static_cast<uint32_t>((other & ~bits) != 0) << i;
      } else {
        differing[i] += __popcll(bits ^ other);
        if constexpr (metric == Metric::jaccard) common[i] += __popcll(bits & other);
      }
    }
  }
#pragma unroll
  for (unsigned i = 0; i < thread_queries; ++i) {
    if ((unmet >> i & 1) != 0) continue;
    const double cutoff = cutoffs[first + i];
    // This spares nearly all pairs the division.
    if (metric == Metric::jaccard &&
        differing[i] > static_cast<float>(cutoff) * (differing[i] + common[i]) + 1)
      continue;
    const double distance =
        metric == Metric::subset ? 0 : bit_distance(metric, differing[i], common[i]);
    if (distance <= cutoff) {
      out.add({static_cast<uint32_t>(pairs.queries.first + first + i), static_cast<uint32_t>(row),
               distance});
    }
  }
}

}  // namespace

void launch_match_bits(cudaStream_t stream, const PairsView& pairs, const double* cutoffs,
                       const List<Match>& out) {
  auto kernel = match_bits<Metric::subset>;
  if (pairs.metric == Metric::hamming) kernel = match_bits<Metric::hamming>;
  if (pairs.metric == Metric::jaccard) kernel = match_bits<Metric::jaccard>;
  const dim3 grid(static_cast<unsigned>(divide_up(pairs.rows.count, block_threads)),
                  static_cast<unsigned>(divide_up(pairs.queries.count, thread_queries)));
  kernel<<<grid, block_threads, 0, stream>>>(pairs, cutoffs, out);
}

}  // namespace pgexact::cuda
