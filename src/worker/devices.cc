#include "worker/devices.h"

#include <iostream>

#include "device/cpu/cpu_device.h"
#include "device/gpu/gpu_choice.h"
#include "util/host_limits.h"
#include "worker/proof.h"

#ifdef PGEXACT_WITH_CUDA
#include "device/cuda/cuda_device.h"
#endif
#ifdef PGEXACT_WITH_VULKAN
#include "device/vulkan/vulkan_device.h"
#endif
#ifdef PGEXACT_WITH_OPENCL
#include "device/opencl/opencl_device.h"
#endif

namespace pgexact {
namespace {

size_t threads_for(const Options& options) {
  return options.threads > 0 ? options.threads : usable_cores();
}

// Most of the host's memory is left to the server.
size_t default_host_memory() { return usable_memory() / 4; }

[[maybe_unused]] GpuChoice gpu_choice(const Options& options) {
  return {options.gpus, options.device == "auto", options.device_memory, threads_for(options)};
}

Devices open_cuda([[maybe_unused]] const Options& options) {
#ifdef PGEXACT_WITH_CUDA
  Devices devices;
  const std::vector<size_t> gpus = options.gpus.empty() ? cuda::usable_gpus() : options.gpus;
  for (const size_t& gpu : gpus) {
    try {
      devices.push_back(
          cuda::open_device(static_cast<int>(gpu), options.device_memory, threads_for(options)));
    } catch (const DeviceError& error) {
      if (devices.empty() && &gpu == &gpus.back()) throw;
      std::cerr << "pgexact worker does without GPU " << gpu << ": " << error.what() << '\n';
    }
  }
  return devices;
#else
  throw DeviceError("pgexact was built without CUDA");
#endif
}

Devices open_vulkan([[maybe_unused]] const Options& options) {
#ifdef PGEXACT_WITH_VULKAN
  return vulkan::open_devices(gpu_choice(options), default_host_memory());
#else
  throw DeviceError("pgexact was built without Vulkan");
#endif
}

Devices open_opencl([[maybe_unused]] const Options& options) {
#ifdef PGEXACT_WITH_OPENCL
  return opencl::open_devices(gpu_choice(options));
#else
  throw DeviceError("pgexact was built without OpenCL");
#endif
}

// Several cpu devices divide the threads and the default memory among them.
Devices open_cpu(const Options& options) {
  const size_t count = std::max<size_t>(1, options.gpus.size());
  const size_t memory =
      options.device_memory > 0 ? options.device_memory : default_host_memory() / count;
  Devices devices;
  for (size_t i = 0; i < count; ++i) {
    devices.push_back(std::make_unique<CpuDevice>(divide_up(threads_for(options), count), memory));
  }
  return devices;
}

OpenedDevices with_host(OpenedDevices opened, const Options& options) {
  if (opened.devices.front()->kind() != "cpu")
    opened.host = std::move(open_cpu({"cpu", options.threads, options.host_memory}).front());
  return opened;
}

}  // namespace

std::vector<DeviceKind> device_kinds() {
  return {{"cuda", open_cuda}, {"vulkan", open_vulkan}, {"opencl", open_opencl}, {"cpu", open_cpu}};
}

OpenedDevices open_devices(const Options& options, const std::vector<DeviceKind>& kinds) {
  const bool is_named = options.device != "auto";
  if (is_named && std::ranges::count(kinds, options.device, &DeviceKind::name) == 0)
    throw DeviceError("unknown device \"" + options.device + "\"");
  OpenedDevices opened;
  const auto attempt = [&](const std::string& subject, const auto& action) {
    try {
      action();
    } catch (const std::exception& error) {
      opened.passed_over += (opened.passed_over.empty() ? "" : "; ") + subject + error.what();
    }
  };
  for (const DeviceKind& kind : kinds) {
    if (is_named && kind.name != options.device) continue;
    Devices devices;
    attempt("", [&] { devices = kind.open(options); });
    if (is_named && devices.size() == 1) return with_host({std::move(devices)}, options);
    for (std::unique_ptr<Device>& device : devices) {
      attempt(kind.name + " failed its test: ", [&] {
        prove(*device);
        opened.devices.push_back(std::move(device));
      });
    }
    if (!opened.devices.empty()) return with_host(std::move(opened), options);
  }
  throw DeviceError(opened.passed_over);
}

}  // namespace pgexact
