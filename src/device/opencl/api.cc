#include "device/opencl/api.h"

#include <dlfcn.h>

#include "device/device.h"

namespace pgexact::opencl {

void* find_function(const char* name) {
  static void* const loader = dlopen("libOpenCL.so.1", RTLD_NOW);
  if (loader == nullptr) throw DeviceError("OpenCL: libOpenCL.so.1 is not installed");
  void* function = dlsym(loader, name);
  if (function == nullptr) throw DeviceError(std::string("OpenCL: the loader lacks ") + name);
  return function;
}

void check(cl_int status) {
  if (status == CL_SUCCESS) return;
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_INVALID_BUFFER_SIZE ||
      status == CL_OUT_OF_HOST_MEMORY) {
    throw OutOfDeviceMemory();
  }
  throw DeviceError("OpenCL: error " + std::to_string(status));
}

}  // namespace pgexact::opencl
