#include "device/vulkan/vulkan_device.h"

#include "device/vulkan/context.h"

namespace pgexact::vulkan {
namespace {

// A GPU that uses the host's memory must leave most of that to the server.
size_t default_memory(const vk::raii::PhysicalDevice& gpu, size_t host_memory) {
  const vk::PhysicalDeviceMemoryProperties all = gpu.getMemoryProperties();
  size_t largest = 0;
  for (const vk::MemoryHeap& heap : std::span(all.memoryHeaps.data(), all.memoryHeapCount)) {
    if (heap.flags & vk::MemoryHeapFlagBits::eDeviceLocal)
      largest = std::max<size_t>(largest, heap.size);
  }
  const bool has_own = gpu.getProperties().deviceType == vk::PhysicalDeviceType::eDiscreteGpu;
  return std::min(largest / 10 * 8, has_own ? SIZE_MAX : host_memory);
}

class VulkanDevice final : public Device {
 public:
  VulkanDevice(std::shared_ptr<Loader> loader, const vk::raii::PhysicalDevice& gpu,
               const GpuChoice& choice, size_t host_memory, const Capabilities& most)
      : context_(std::move(loader), gpu,
                 choice.memory_limit > 0 ? choice.memory_limit : default_memory(gpu, host_memory),
                 most),
        pool_(choice.threads),
        scans_(make_scans(context_)),
        joins_(make_joins(context_, pool_, host_memory)) {}

  std::string kind() const override { return "vulkan"; }
  std::string name() const override { return context_.properties.deviceName.data(); }
  std::string driver() const override {
    using Driver = vk::PhysicalDeviceDriverProperties;
    return context_.gpu.getProperties2<vk::PhysicalDeviceProperties2, Driver>()
        .get<Driver>()
        .driverInfo.data();
  }
  Budget& memory() override { return context_.memory; }
  ScanDevice& scans() override { return *scans_; }
  JoinDevice& joins() override { return *joins_; }

 private:
  Context context_;
  ThreadPool pool_;
  std::unique_ptr<ScanDevice> scans_;
  std::unique_ptr<JoinDevice> joins_;
};

enum class GpuClass { discrete, other, software };

GpuClass class_of(const vk::raii::PhysicalDevice& gpu) {
  const vk::PhysicalDeviceType type = gpu.getProperties().deviceType;
  if (type == vk::PhysicalDeviceType::eDiscreteGpu) return GpuClass::discrete;
  return type == vk::PhysicalDeviceType::eCpu ? GpuClass::software : GpuClass::other;
}

std::vector<vk::raii::PhysicalDevice> usable_gpus(const Loader& loader, const GpuChoice& choice) {
  std::vector<vk::raii::PhysicalDevice> gpus;
  for (const GpuClass wanted : {GpuClass::discrete, GpuClass::other, GpuClass::software}) {
    if (wanted == GpuClass::software && choice.gpus_only) break;
    // A slower GPU beside a faster one would get its share of the indexes.
    if (!gpus.empty() && choice.numbers.empty()) break;
    for (vk::raii::PhysicalDevice& gpu : loader.instance.enumeratePhysicalDevices()) {
      if (class_of(gpu) == wanted && Context::can_use(gpu)) gpus.push_back(std::move(gpu));
    }
  }
  if (gpus.empty()) throw DeviceError("Vulkan: no driver offers a suitable GPU");
  return gpus;
}

}  // namespace

std::vector<std::unique_ptr<Device>> open_devices(const GpuChoice& choice, size_t host_memory,
                                                  const Capabilities& most) {
  return checked([&] {
    const auto loader = std::make_shared<Loader>();
    const std::vector<vk::raii::PhysicalDevice> gpus = usable_gpus(*loader, choice);
    const std::vector<size_t> numbers = choice.among(gpus.size(), "Vulkan");
    std::vector<std::unique_ptr<Device>> devices;
    devices.reserve(numbers.size());
    for (const size_t number : numbers) {
      devices.push_back(std::make_unique<VulkanDevice>(loader, gpus[number], choice,
                                                       host_memory / numbers.size(), most));
    }
    return devices;
  });
}

}  // namespace pgexact::vulkan
