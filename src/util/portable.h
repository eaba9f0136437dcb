// Lets one header compile as C++, as CUDA, as OpenCL C and as GLSL, so that every device shares its
// formulas.
//
// Such a header keeps to what C has: structs, functions that take values, and the macros below.
// cmake/opencl.cmake and cmake/vulkan.cmake list the ones that go into their kernels. GLSL has no
// pointers, 64-bit integers or hexadecimal floats; its macros are in device/vulkan/shaders.
#pragma once

#ifdef __cplusplus

#include <cmath>
#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define PGEXACT_PORTABLE __host__ __device__ inline
#else
#define PGEXACT_PORTABLE inline
#endif
#define PGEXACT_CONSTANT inline constexpr
#define PGEXACT_GLOBAL
#define PGEXACT_STRUCT(name) struct name
#define PGEXACT_CAST(type, value) static_cast<type>(value)
#define PGEXACT_BEGIN_NAMESPACE namespace pgexact {
#define PGEXACT_END_NAMESPACE }

namespace pgexact {

// A float's bits, as OpenCL names them.
PGEXACT_PORTABLE uint32_t as_uint(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

PGEXACT_PORTABLE float as_float(uint32_t bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

}  // namespace pgexact

#else

#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF

#define PGEXACT_PORTABLE
#define PGEXACT_CONSTANT constant
#define PGEXACT_GLOBAL global
#define PGEXACT_STRUCT(name) \
  typedef struct name name;  \
  struct name
#define PGEXACT_CAST(type, value) ((type)(value))
#define PGEXACT_BEGIN_NAMESPACE
#define PGEXACT_END_NAMESPACE
#define int32_t int
#define uint32_t uint
#define uint64_t ulong
#define sqrtf sqrt
#define fabsf fabs
#define fmaxf fmax

#endif
