#include "worker/devices.h"

#include "core/cpu_device.h"

#ifdef PGEXACT_WITH_CUDA
#include "worker/cuda/cuda_device.h"
#endif

namespace pgexact {
namespace {

std::unique_ptr<Device> open_cuda([[maybe_unused]] const Options& options) {
#ifdef PGEXACT_WITH_CUDA
  return cuda::open_device(0, options.device_memory);
#else
  throw DeviceError("pgexact was built without CUDA");
#endif
}

std::unique_ptr<Device> open_cpu(const Options& options) {
  return std::make_unique<CpuDevice>(
      options.threads > 0 ? options.threads : usable_cores(),
      options.device_memory > 0 ? options.device_memory : host_memory_bytes() / 4);
}

}  // namespace

std::unique_ptr<Device> open_device(const Options& options) {
  if (options.device == "cpu") return open_cpu(options);
  if (options.device == "cuda") return open_cuda(options);
  if (options.device != "auto") {
    throw DeviceError("this build has no \"" + options.device + "\" device");
  }
  try {
    return open_cuda(options);
  } catch (const DeviceError&) {
    return open_cpu(options);
  }
}

}  // namespace pgexact
