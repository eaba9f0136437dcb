// Kernels that hold an index part's values, and turn the requests' sieves into their masks.
#include "device/cuda/scan_kernels.h"
#include "device/cuda/warp.cuh"

namespace pgexact::cuda {
namespace {

constexpr unsigned block_threads = 1024;

__global__ void move_values(PartView part, const uint32_t* slots, uint64_t* plain, size_t count,
                            Direction direction) {
  const size_t i = size_t{blockIdx.x} * block_threads + threadIdx.x;
  if (i >= count) return;
  uint64_t& held =
      part.values[value_place(slots[i / part.columns], i % part.columns, part.columns)];
  if (direction == Direction::into_part) held = plain[i];
  if (direction == Direction::out_of_part) plain[i] = held;
}

// Neighbouring blocks take the same slots for different queries.
__global__ void __launch_bounds__(block_threads) sift(PartView part, SiftTask task) {
  __shared__ uint32_t total;
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  uint32_t* masks = task.masks + blockIdx.x * task.slots / 32;
  uint32_t count = 0;
  for (size_t slot = blockIdx.y * block_threads + threadIdx.x; slot < task.slots;
       slot += sifting_blocks * block_threads) {
    const uint32_t kept = __ballot_sync(
        whole_warp, sieve_keeps(task.sieves, blockIdx.x,
                                part.values + value_place(slot, 0, part.columns), slot_group));
    count += __popc(kept);
    if (threadIdx.x % 32 == 0) masks[slot / 32] = (task.has_masks ? masks[slot / 32] : 0) | ~kept;
  }
  if (threadIdx.x % 32 == 0) atomicAdd(&total, count);
  __syncthreads();
  if (threadIdx.x == 0) task.kept[blockIdx.x * sifting_blocks + blockIdx.y] = total;
}

}  // namespace

void launch_move_values(cudaStream_t stream, const PartView& part, const uint32_t* slots,
                        std::span<uint64_t> plain, Direction direction) {
  move_values<<<static_cast<unsigned>(divide_up(plain.size(), block_threads)), block_threads, 0,
                stream>>>(part, slots, plain.data(), plain.size(), direction);
}

void launch_sift(cudaStream_t stream, const PartView& part, const SiftTask& task) {
  sift<<<dim3(task.queries, sifting_blocks), block_threads, 0, stream>>>(part, task);
}

}  // namespace pgexact::cuda
