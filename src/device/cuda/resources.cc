#include "device/cuda/resources.h"

#include <string>

#include "device/device.h"

namespace pgexact::cuda {

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // clears the error, which the next launch would otherwise report
  if (status == cudaErrorMemoryAllocation) throw OutOfDeviceMemory();
  throw DeviceError(std::string("CUDA: ") + cudaGetErrorString(status));
}

Stream::Stream(int ordinal, Budget& memory, Priority priority)
    : ordinal_(ordinal), memory_(memory) {
  check(cudaSetDevice(ordinal));
  int lowest = 0;
  int highest = 0;
  check(cudaDeviceGetStreamPriorityRange(&lowest, &highest));
  check(cudaStreamCreateWithPriority(&stream_, cudaStreamNonBlocking,
                                     priority == Priority::high ? highest : lowest));
}

Stream::~Stream() { cudaStreamDestroy(stream_); }

cudaStream_t Stream::get() const {
  check(cudaSetDevice(ordinal_));
  return stream_;
}

void Stream::finish() const {
  check(cudaGetLastError());
  check(cudaStreamSynchronize(get()));
}

std::shared_ptr<void> Stream::allocate(size_t bytes) const {
  auto share = std::make_shared<Budget::Share>(memory_.take(bytes));
  void* data = nullptr;
  check(cudaMallocAsync(&data, bytes, get()));
  return {data, [this, share](void* memory) {
            cudaSetDevice(ordinal_);
            cudaFreeAsync(memory, stream_);
          }};
}

std::shared_ptr<void> allocate_pinned(size_t bytes) {
  void* data = nullptr;
  check(cudaHostAlloc(&data, bytes, cudaHostAllocPortable | cudaHostAllocMapped));
  return {data, [](void* memory) { cudaFreeHost(memory); }};
}

std::shared_ptr<void> allocate_mapped(size_t bytes, Budget& memory) {
  auto share = std::make_shared<Budget::Share>(memory.take(bytes));
  const std::shared_ptr<void> pinned = allocate_pinned(bytes);
  return {pinned.get(), [pinned, share](void* /*memory*/) {}};
}

}  // namespace pgexact::cuda
