// The kernels that quantise a job's vectors to int8 codes on the GPU, and project them first.
#include "device/cuda/join_kernels.h"
#include "device/cuda/layout.h"
#include "device/cuda/warp.cuh"

namespace pgexact::cuda {
namespace {

constexpr unsigned block_threads = 128;

// Outside rotate(), a warp takes one vector.
__device__ size_t warp_index() { return (size_t{blockIdx.x} * block_threads + threadIdx.x) / 32; }

template <class T>
struct Residual {
  __device__ Residual(const EncodeTask& task, size_t index)
      : dims(task.block.shape.dims),
        values(reinterpret_cast<const T*>(task.block.values) + (task.rows.first + index) * dims),
        centre(task.centre) {
    double squares = 0;
    for (size_t i = threadIdx.x % 32; i < dims; i += 32) {
      const double value = values[i];
      squares += value * value;
      along += value * centre[i];
    }
    norm = sqrt(fold_sum<32>(squares));
    along = fold_sum<32>(along);
    bounded = can_be_coded(task.metric, norm);
    factor = task.metric == Metric::cosine ? 1 / norm : 1;
    amount = task.metric == Metric::inner_product ? along : 1;
  }

  __device__ double operator()(size_t i) const {
    return bounded && i < dims ? values[i] * factor - centre[i] * amount : 0.0;
  }

  __device__ CodeStats stats() const {
    return bounded ? CodeStats{0, 0, 0, norm, along} : unbounded_stats();
  }

  size_t dims;
  const T* values;
  const double* centre;
  double norm;
  double along = 0;
  double factor;
  double amount;
  bool bounded;
};

// `stats` has the vector's own figures, and the error so far.
template <class Element>
__device__ void quantise(const EncodeTask& task, size_t index, const Element& element,
                         CodeStats stats) {
  const BlockView& block = task.block;
  const size_t row = task.rows.first + index;
  const unsigned lane = threadIdx.x % 32;
  double largest = 0;
  for (size_t i = lane; i < block.code_dims; i += 32) largest = fmax(largest, fabs(element(i)));
  largest = fold<32>(largest, [](double a, double b) { return fmax(a, b); });
  const double scale = code_scale(largest, 0, task.limits);
  const double inverse = 1 / scale;

  double code_squares = 0;
  double error_squares = 0;
  for (size_t i = lane * 4; i < block.code_dims; i += 128) {
    uint32_t word = 0;
    for (unsigned j = 0; j < 4; ++j) {
      const double value = element(i + j);
      const double code = rint(value * inverse);
      const double error = value - code * scale;
      code_squares += code * code;
      error_squares += error * error;
      word |= (static_cast<uint32_t>(static_cast<int>(code)) & 0xffU) << (8 * j);
    }
    const size_t offset = task.side == Side::queries ? query_code_offset(row, i, block.code_dims)
                                                     : row_code_offset(row, i, block.code_dims);
    *reinterpret_cast<uint32_t*>(block.codes + offset) = word;
  }
  stats.scale = scale;
  stats.code_norm = scale * sqrt(fold_sum<32>(code_squares));
  stats.error += sqrt(fold_sum<32>(error_squares));
  if (lane == 0) task.out[index] = isinf(stats.error) ? unbounded_stats() : stats;
}

template <class T>
__global__ void encode(EncodeTask task) {
  const size_t index = warp_index();
  if (index >= task.rows.count) return;
  const Residual<T> residual(task, index);
  quantise(task, index, residual, residual.stats());
}

// What Quantiser::unit_residual() does.
template <class T>
__global__ void unit_residuals(EncodeTask task, float* out) {
  const size_t index = warp_index();
  if (index >= task.rows.count) return;
  const Residual<T> residual(task, index);
  double squares = 0;
  for (size_t i = threadIdx.x % 32; i < residual.dims; i += 32)
    squares += residual(i) * residual(i);
  CodeStats stats = residual.stats();
  stats.code_norm = sqrt(fold_sum<32>(squares));
  const double inverse = 1 / fmax(stats.code_norm, smallest_residual);
  for (size_t i = threadIdx.x % 32; i < residual.dims; i += 32) {
    out[index * residual.dims + i] = static_cast<float>(residual(i) * inverse);
  }
  if (threadIdx.x % 32 == 0) task.out[index] = stats;
}

constexpr unsigned panel_columns = simd::RightFactor::panel_columns;
constexpr unsigned rotated_rows = 128;

// What simd::multiply() does. A block takes one panel of columns, and a thread 4 × 8 elements.
__global__ void __launch_bounds__(block_threads)
    rotate(ProjectionView view, size_t rows, size_t dims) {
  constexpr unsigned run = simd::product_run;
  __shared__ float left[rotated_rows][run + 1];
  __shared__ __align__(16) float right[run][panel_columns];
  const size_t first_row = size_t{blockIdx.y} * rotated_rows;
  const float* panel = view.rotation + blockIdx.x * panel_columns * dims;
  const unsigned row = threadIdx.x / 4;
  const unsigned column = threadIdx.x % 4 * 8;
  float totals[4][8] = {};
  for (size_t first = 0; first < dims; first += run) {
    __syncthreads();
#pragma unroll 16
    for (unsigned i = threadIdx.x; i < rotated_rows * run; i += block_threads) {
      const bool inside = first_row + i / run < rows && first + i % run < dims;
      left[i / run][i % run] =
          inside ? view.units[(first_row + i / run) * dims + first + i % run] : 0;
    }
#pragma unroll
    for (unsigned i = threadIdx.x; i < run * panel_columns; i += block_threads) {
      const unsigned k = i / panel_columns;
      right[k][i % panel_columns] = first + k < dims ? panel[first * panel_columns + i] : 0;
    }
    __syncthreads();
    float sums[4][8] = {};
#pragma unroll 8
    for (unsigned k = 0; k < run; ++k) {
#pragma unroll
      for (unsigned i = 0; i < 32; ++i) {
        sums[i / 8][i % 8] =
            fmaf(left[row + i / 8 * 32][k], right[k][column + i % 8], sums[i / 8][i % 8]);
      }
    }
#pragma unroll
    for (unsigned i = 0; i < 32; ++i) totals[i / 8][i % 8] += sums[i / 8][i % 8];
  }
#pragma unroll
  for (unsigned i = 0; i < 32; ++i) {
    const size_t at = first_row + row + i / 8 * 32;
    if (at >= rows) continue;
    view.rotated[(at * gridDim.x + blockIdx.x) * panel_columns + column + i % 8] =
        totals[i / 8][i % 8];
  }
}

__global__ void encode_rotated(EncodeTask task, ProjectionView view) {
  const size_t index = warp_index();
  if (index >= task.rows.count) return;
  const size_t dims = task.block.code_dims;
  const float* unit = view.rotated + index * dims;
  CodeStats stats = task.out[index];
  double kept = 0;
  for (size_t i = threadIdx.x % 32; i < dims; i += 32) kept += double{unit[i]} * unit[i];
  const Tail tail = tail_for(fold_sum<32>(kept), view.rounding);
  const double length = stats.code_norm;
  stats.error += length * tail.error;
  __syncwarp();
  quantise(
      task, index,
      [&](size_t i) { return length * (i + tail_dims < dims ? unit[i] : tail.element); }, stats);
}

unsigned blocks_for(const EncodeTask& task) {
  return static_cast<unsigned>(divide_up(task.rows.count * 32, block_threads));
}

bool is_narrow(const EncodeTask& task) { return task.block.shape.element == Element::float32; }

}  // namespace

void launch_encode(cudaStream_t stream, const EncodeTask& task) {
  const auto kernel = is_narrow(task) ? encode<float> : encode<double>;
  kernel<<<blocks_for(task), block_threads, 0, stream>>>(task);
}

void launch_project(cudaStream_t stream, const EncodeTask& task, const ProjectionView& view) {
  const auto kernel = is_narrow(task) ? unit_residuals<float> : unit_residuals<double>;
  kernel<<<blocks_for(task), block_threads, 0, stream>>>(task, view.units);
  const dim3 grid(static_cast<unsigned>(task.block.code_dims / panel_columns),
                  static_cast<unsigned>(divide_up(task.rows.count, rotated_rows)));
  rotate<<<grid, block_threads, 0, stream>>>(view, task.rows.count, task.block.shape.dims);
  encode_rotated<<<blocks_for(task), block_threads, 0, stream>>>(task, view);
}

}  // namespace pgexact::cuda
