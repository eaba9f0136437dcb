// The kernel that quantises a job's vectors to int8 codes on the GPU.
#include "device/cuda/join_kernels.h"
#include "device/cuda/layout.h"
#include "device/cuda/warp.cuh"

namespace pgexact::cuda {
namespace {

constexpr unsigned block_threads = 128;

// Each warp encodes one vector.
template <class T>
__global__ void encode(BlockView block, Side side, Range rows, Metric metric, const double* centre,
                       CodeLimits limits, CodeStats* out) {
  const size_t index = (size_t{blockIdx.x} * block_threads + threadIdx.x) / 32;
  if (index >= rows.count) return;
  const unsigned lane = threadIdx.x % 32;
  const size_t row = rows.first + index;
  const size_t dims = block.shape.dims;
  const T* values = reinterpret_cast<const T*>(block.values) + row * dims;

  double squares = 0;
  double along = 0;
  for (size_t i = lane; i < dims; i += 32) {
    const double value = values[i];
    squares += value * value;
    along += value * centre[i];
  }
  const double norm = sqrt(fold_sum<32>(squares));
  along = fold_sum<32>(along);
  const bool bounded = can_be_coded(metric, norm);
  const double factor = metric == Metric::cosine ? 1 / norm : 1;
  const double amount = metric == Metric::inner_product ? along : 1;
  const auto residual = [&](size_t i) {
    return bounded && i < dims ? values[i] * factor - centre[i] * amount : 0.0;
  };

  double largest = 0;
  for (size_t i = lane; i < dims; i += 32) largest = fmax(largest, fabs(residual(i)));
  largest = fold<32>(largest, [](double a, double b) { return fmax(a, b); });
  const double scale = code_scale(largest, 0, limits);
  const double inverse = 1 / scale;

  double code_squares = 0;
  double error_squares = 0;
  for (size_t i = lane * 4; i < block.code_dims; i += 128) {
    uint32_t word = 0;
    for (unsigned j = 0; j < 4; ++j) {
      const double value = residual(i + j);
      const double code = rint(value * inverse);
      const double error = value - code * scale;
      code_squares += code * code;
      error_squares += error * error;
      word |= (static_cast<uint32_t>(static_cast<int>(code)) & 0xffU) << (8 * j);
    }
    const size_t offset = side == Side::queries ? query_code_offset(row, i, block.code_dims)
                                                : row_code_offset(row, i, block.code_dims);
    *reinterpret_cast<uint32_t*>(block.codes + offset) = word;
  }
  const CodeStats stats{scale, scale * sqrt(fold_sum<32>(code_squares)),
                        sqrt(fold_sum<32>(error_squares)), norm, along};
  if (lane == 0) out[index] = bounded ? stats : unbounded_stats();
}

}  // namespace

void launch_encode(cudaStream_t stream, const BlockView& block, Side side, Range rows,
                   Metric metric, const double* centre, CodeStats* out) {
  const auto kernel = block.shape.element == Element::float32 ? encode<float> : encode<double>;
  const auto blocks = static_cast<unsigned>(divide_up(rows.count * 32, block_threads));
  kernel<<<blocks, block_threads, 0, stream>>>(block, side, rows, metric, centre, int8_limits, out);
}

}  // namespace pgexact::cuda
