// OpenCL's entry points. The system's loader is opened at first use, so that the worker starts on a
// host without one, and is never closed. Any thread may look an entry point up.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

namespace pgexact::opencl {

// Throws DeviceError if there is no loader.
void* find_function(const char* name);

// Throws OutOfDeviceMemory or DeviceError unless the call succeeded.
void check(cl_int status);

}  // namespace pgexact::opencl

// The entry point of that name, as in PGEXACT_CL(clFinish)(queue).
#define PGEXACT_CL(name)                                                   \
  ([] {                                                                    \
    static const auto entry_point =                                        \
        reinterpret_cast<decltype(&(name))>(opencl::find_function(#name)); \
    return entry_point;                                                    \
  }())

namespace pgexact::opencl {

template <class T>
T property(cl_device_id device, cl_device_info name) {
  T value{};
  check(PGEXACT_CL(clGetDeviceInfo)(device, name, sizeof value, &value, nullptr));
  return value;
}

}  // namespace pgexact::opencl
