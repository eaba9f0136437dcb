#include "device/opencl/opencl_device.h"

#include "device/opencl/queue.h"

namespace pgexact::opencl {
namespace {

std::string text_property(cl_device_id device, cl_device_info name) {
  return property<std::array<char, 1024>>(device, name).data();
}

class OpenclDevice final : public Device {
 public:
  OpenclDevice(cl_device_id id, size_t memory_limit, size_t threads)
      : context_(id, memory_limit),
        pool_(threads),
        scans_(make_scans(context_)),
        joins_(make_joins(context_, pool_)) {}

  std::string kind() const override { return "opencl"; }
  std::string name() const override { return text_property(context_.device, CL_DEVICE_NAME); }
  std::string driver() const override { return text_property(context_.device, CL_DRIVER_VERSION); }
  Budget& memory() override { return context_.memory; }
  ScanDevice& scans() override { return *scans_; }
  JoinDevice& joins() override { return *joins_; }

 private:
  Context context_;
  ThreadPool pool_;
  std::unique_ptr<ScanDevice> scans_;
  std::unique_ptr<JoinDevice> joins_;
};

// Exact results need double precision and subnormal floats.
bool is_usable(cl_device_id device) {
  return property<cl_device_fp_config>(device, CL_DEVICE_DOUBLE_FP_CONFIG) != 0 &&
         (property<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_DENORM) != 0 &&
         property<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE) >= slot_group;
}

std::vector<cl_device_id> usable_devices(cl_device_type type) {
  constexpr cl_uint most = 64;
  std::array<cl_platform_id, most> platforms{};
  cl_uint count = 0;
  // The call fails when there is no platform.
  if (PGEXACT_CL(clGetPlatformIDs)(most, platforms.data(), &count) != CL_SUCCESS) return {};
  std::vector<cl_device_id> usable;
  for (cl_platform_id platform : std::span(platforms).first(std::min(count, most))) {
    std::array<cl_device_id, most> devices{};
    cl_uint found = 0;
    if (PGEXACT_CL(clGetDeviceIDs)(platform, type, most, devices.data(), &found) != CL_SUCCESS)
      continue;
    std::copy_if(devices.begin(), devices.begin() + std::min(found, most),
                 std::back_inserter(usable), is_usable);
  }
  return usable;
}

// A device that uses the host's memory must leave most of it to the server.
size_t default_memory(cl_device_id device) {
  const size_t all = property<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE);
  return property<cl_bool>(device, CL_DEVICE_HOST_UNIFIED_MEMORY) != 0 ? all / 4 : all / 10 * 8;
}

}  // namespace

std::vector<std::unique_ptr<Device>> open_devices(const GpuChoice& choice) {
  std::vector<cl_device_id> usable = usable_devices(CL_DEVICE_TYPE_GPU);
  if (usable.empty() && !choice.gpus_only) usable = usable_devices(CL_DEVICE_TYPE_ALL);
  if (usable.empty()) throw DeviceError("OpenCL: no driver offers a GPU with double precision");
  std::vector<std::unique_ptr<Device>> devices;
  for (const size_t number : choice.among(usable.size(), "OpenCL")) {
    const size_t memory =
        choice.memory_limit > 0 ? choice.memory_limit : default_memory(usable[number]);
    devices.push_back(std::make_unique<OpenclDevice>(usable[number], memory, choice.threads));
  }
  return devices;
}

}  // namespace pgexact::opencl
