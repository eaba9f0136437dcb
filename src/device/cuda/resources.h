// Owners of CUDA streams and memory. A stream must outlive the memory allocated from it. Nothing
// here locks, so use each object from one thread at a time. Failures throw as check() does.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <span>

#include "util/memory.h"

namespace pgexact::cuda {

// Throws OutOfDeviceMemory or DeviceError unless the call succeeded.
void check(cudaError_t status);

// Work of high priority overtakes the other streams' work, a thread block at a time.
enum class Priority { low, high };

// An ordered queue of work on one GPU, and the memory that it allocates from.
class Stream {
 public:
  Stream(int ordinal, Budget& memory, Priority priority);
  ~Stream();
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  // The stream, after making its GPU current in the calling thread.
  cudaStream_t get() const;
  // Waits for all that is queued, and reports any launch that failed.
  void finish() const;

  template <class T>
  void upload(T* to, std::span<const T> from) const {
    check(cudaMemcpyAsync(to, from.data(), from.size_bytes(), cudaMemcpyHostToDevice, get()));
  }
  template <class T>
  void download(std::span<T> to, const T* from) const {
    check(cudaMemcpyAsync(to.data(), from, to.size_bytes(), cudaMemcpyDeviceToHost, get()));
  }

  size_t free_bytes() const { return memory_.limit() - memory_.used(); }
  // From the GPU's pool, counted against the budget.
  std::shared_ptr<void> allocate(size_t bytes) const;

 private:
  int ordinal_;
  Budget& memory_;
  cudaStream_t stream_ = nullptr;
};

std::shared_ptr<void> allocate_pinned(size_t bytes);
// The same, counted against a budget.
std::shared_ptr<void> allocate_mapped(size_t bytes, Budget& memory);

// Uninitialised device memory.
template <class T>
class DeviceArray {
 public:
  // Makes room for at least `count` elements; growing drops the old ones.
  T* reserve(const Stream& stream, size_t count) {
    if (count > count_) {
      *this = {};
      memory_ = stream.allocate(count * sizeof(T));
      count_ = count;
    }
    return data();
  }

  T* assign(const Stream& stream, std::span<const T> values) {
    stream.upload(reserve(stream, values.size()), values);
    return data();
  }

  // A longer array that starts with this one's elements. With a budget for host memory, it is
  // there, and kernels read it in place.
  DeviceArray grown(const Stream& stream, size_t count, Budget* host = nullptr) const {
    DeviceArray longer;
    if (host != nullptr) {
      longer.memory_ = allocate_mapped(count * sizeof(T), *host);
      longer.count_ = count;
    }
    longer.reserve(stream, count);
    if (count_ == 0) return longer;
    check(cudaMemcpyAsync(longer.data(), data(), count_ * sizeof(T), cudaMemcpyDefault,
                          stream.get()));
    return longer;
  }

  T* data() const { return static_cast<T*>(memory_.get()); }
  size_t bytes() const { return count_ * sizeof(T); }

 private:
  std::shared_ptr<void> memory_;
  size_t count_ = 0;
};

// Uninitialised host memory that kernels read and write in place.
template <class T>
class PinnedArray {
 public:
  T* reserve(size_t count) {
    if (count > count_) {
      // Allocating stalls the GPU, so it should be rare.
      const size_t more = std::bit_ceil(std::max(count, 65536 / sizeof(T)));
      memory_ = allocate_pinned(more * sizeof(T));
      count_ = more;
    }
    return static_cast<T*>(memory_.get());
  }

 private:
  std::shared_ptr<void> memory_;
  size_t count_ = 0;
};

}  // namespace pgexact::cuda
