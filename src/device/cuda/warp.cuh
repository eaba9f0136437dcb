// Warp-wide primitives, with their forms for compute capability 7.5. All 32 threads of a warp must
// reach a multiply_add() or a fold together.
#pragma once

#include <cstdint>

namespace pgexact::cuda {

constexpr unsigned whole_warp = 0xffffffffU;

// sums += a (16 × 32) × b (32 × 8). A thread holds, in order, the sums of (row, column),
// (row, column + 1), (row + 8, column) and (row + 8, column + 1), where row is lane / 4 and
// column is lane % 4 * 2.
__device__ __forceinline__ void multiply_add(int (&sums)[4], const uint4& a, uint32_t b_low,
                                             uint32_t b_high) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9},"
      "{%0,%1,%2,%3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_low), "r"(b_high));
#else
  const auto quarter = [](int& first, int& second, uint32_t rows, uint32_t columns) {
    asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
        : "+r"(first), "+r"(second)
        : "r"(rows), "r"(columns));
  };
  quarter(sums[0], sums[1], a.x, b_low);
  quarter(sums[2], sums[3], a.y, b_low);
  quarter(sums[0], sums[1], a.z, b_high);
  quarter(sums[2], sums[3], a.w, b_high);
#endif
}

// Loads without filling the L1 cache, which is kept for the queries.
__device__ __forceinline__ uint4 stream_load(const uint4* from) {
  uint4 value;
  asm("ld.global.nc.L1::no_allocate.v4.u32 {%0,%1,%2,%3}, [%4];"
      : "=r"(value.x), "=r"(value.y), "=r"(value.z), "=r"(value.w)
      : "l"(from));
  return value;
}

__device__ __forceinline__ uint2 stream_load(const uint2* from) {
  uint2 value;
  asm("ld.global.nc.L1::no_allocate.v2.u32 {%0,%1}, [%2];"
      : "=r"(value.x), "=r"(value.y)
      : "l"(from));
  return value;
}

// Loads a struct that no thread of the running kernel writes, so that the load may be moved freely.
template <class T>
__device__ __forceinline__ T load_once(const T* from) {
  T value;
#pragma unroll
  for (unsigned i = 0; i < sizeof(T) / 4; ++i) {
    const uint32_t word = __ldg(reinterpret_cast<const uint32_t*>(from) + i);
    memcpy(reinterpret_cast<char*>(&value) + 4 * i, &word, 4);
  }
  return value;
}

// Brings 128 bytes into the L2 cache.
__device__ __forceinline__ void prefetch(const void* from) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(from));
}

// Starts a copy from global to shared memory.
__device__ __forceinline__ void start_copy(uint4* to, const uint4* from) {
#if __CUDA_ARCH__ >= 800
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(to));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from) : "memory");
#else
  *to = *from;
#endif
}

__device__ __forceinline__ void end_copy_group() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits until at most `pending` of this thread's groups are unfinished.
template <int pending>
__device__ __forceinline__ void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
#endif
}

// Combines a value over each group of `width` threads, in halves; every thread gets the result.
template <int width, class T, class Combine>
__device__ __forceinline__ T fold(T value, Combine combine) {
  for (int half = width / 2; half > 0; half /= 2) {
    value = combine(value, __shfl_xor_sync(whole_warp, value, half));
  }
  return value;
}

template <int width, class T>
__device__ __forceinline__ T fold_sum(T value) {
  return fold<width>(value, [](T a, T b) { return a + b; });
}

}  // namespace pgexact::cuda
