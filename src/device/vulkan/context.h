// A Vulkan GPU with its shaders, and buffers in its memory or the host's.
//
// A Context must outlive its buffers and streams. Any thread may use it. Failures throw
// OutOfDeviceMemory or DeviceError.
#pragma once

#include <deque>
#include <mutex>
#include <vulkan/vulkan_raii.hpp>

#include "device/vulkan/vulkan_device.h"

namespace pgexact::vulkan {

// Runs calls of Vulkan, and turns their errors into the device's.
template <class Calls>
decltype(auto) checked(const Calls& calls) try {
  return calls();
} catch (const vk::SystemError& error) {
  const auto result = static_cast<vk::Result>(error.code().value());
  if (result == vk::Result::eErrorOutOfDeviceMemory ||
      result == vk::Result::eErrorOutOfHostMemory || result == vk::Result::eErrorTooManyObjects) {
    throw OutOfDeviceMemory();
  }
  throw DeviceError(std::string("Vulkan: ") + error.what());
}

// The system's loader, which is opened here so that the worker starts on a host without one.
struct Loader {
  Loader();

  vk::raii::Context library;
  vk::raii::Instance instance;
};

// Each has a shader of its name, except that int8_bounds.comp serves two.
enum class Kernel {
  move,
  report,
  sift,
  int8_bounds,
  merged_int8_bounds,
  l1_bounds,
  bit_bounds,
  add_tokens,
  document_bounds,
  select,
  short_bounds,
  find_seeds,
  find_limits,
  refine,
  screen,
  matrix_screen  // only with Capabilities::matrices
};

// Every shader has so many bindings, all storage buffers, and so much room for its arguments.
inline constexpr uint32_t binding_count = 8;
inline constexpr uint32_t argument_bytes = 128;

// Passes go first, where the GPU has several queues.
enum class Priority { high, low };

// A desktop resets a GPU that is busy with one submission for a few seconds. These limits are meant
// to keep even a slow GPU of its class well under one.
struct WorkLimits {
  size_t pass_bytes;  // of codes, times the queries; one query may exceed it
  size_t screening;   // pairs × dimensions
};

struct Context {
  struct Queue {
    explicit Queue(vk::raii::Queue given) : queue(std::move(given)) {}

    vk::raii::Queue queue;
    std::mutex turn;
  };

  // Whether the GPU has what the shaders and their bounds need.
  static bool can_use(const vk::raii::PhysicalDevice& gpu);

  Context(std::shared_ptr<Loader> opened, vk::raii::PhysicalDevice given, size_t memory_limit,
          const Capabilities& most);

  bool is_software() const { return properties.deviceType == vk::PhysicalDeviceType::eCpu; }
  bool is_discrete() const { return properties.deviceType == vk::PhysicalDeviceType::eDiscreteGpu; }
  WorkLimits work_limits() const;
  // For a new stream. Those of low priority take the later queues in turn.
  Queue& next_queue(Priority priority);

  std::shared_ptr<Loader> loader;
  vk::raii::PhysicalDevice gpu;
  vk::PhysicalDeviceProperties properties;
  vk::PhysicalDeviceMemoryProperties memory_types;
  Capabilities capabilities;
  Budget memory;
  Budget allocations;  // a driver limits their number too
  uint32_t queue_family;
  vk::raii::Device device;
  std::deque<Queue> queues;
  std::atomic<size_t> low_streams = 0;
  vk::raii::DescriptorSetLayout bindings;
  vk::raii::PipelineLayout layout;
  std::vector<vk::raii::Pipeline> pipelines;  // by Kernel
};

// Only what grows with the data is counted against the budget.
enum class Memory { device, uncounted_device, host };

// Uninitialised memory that shaders can bind. No submission may be using it when it is replaced.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Context& context, Memory kind, size_t bytes);

  // Makes room for at least this much; growing drops the contents.
  Buffer& reserve(Context& context, Memory kind, size_t bytes);

  vk::Buffer get() const { return held_ ? *held_->buffer : vk::Buffer(); }
  size_t size() const { return held_ ? held_->bytes : 0; }
  // For host memory.
  template <class T>
  T* data() const {
    return static_cast<T*>(held_->mapped);
  }

 private:
  struct Held {
    size_t bytes = 0;
    Budget::Share share;
    Budget::Share allocation;
    vk::raii::DeviceMemory memory{nullptr};
    vk::raii::Buffer buffer{nullptr};
    void* mapped = nullptr;
  };

  std::unique_ptr<Held> held_;
};

}  // namespace pgexact::vulkan
