#include "device/vulkan/context.h"

#include <bit>

#include "device/vulkan/arguments.h"

namespace pgexact::vulkan {
namespace {

// Each shader's SPIR-V, without the integer dot product and with it.
using Shader = std::array<std::span<const uint32_t>, 2>;
#include "vulkan_shaders.inc"

constexpr const char* dot_product_extension = VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME;
constexpr const char* matrix_extension = VK_NV_COOPERATIVE_MATRIX_EXTENSION_NAME;
constexpr const char* subgroup_extension = VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME;
using DotProductFeatures = vk::PhysicalDeviceShaderIntegerDotProductFeaturesKHR;
using SubgroupFeatures = vk::PhysicalDeviceSubgroupSizeControlFeaturesEXT;

vk::raii::Context open_library() try { return {}; } catch (const std::runtime_error&) {
  throw DeviceError("Vulkan: libvulkan.so.1 is not installed");
}

vk::raii::Instance make_instance(const vk::raii::Context& library) try {
  const vk::ApplicationInfo application("pgexact", 0, nullptr, 0, VK_API_VERSION_1_2);
  return {library, vk::InstanceCreateInfo({}, &application)};
} catch (const vk::IncompatibleDriverError&) {
  throw DeviceError("Vulkan: no driver is installed");
}

// One that does not draw, if there is one, so that the desktop's work does not queue behind ours.
std::optional<uint32_t> compute_family(const vk::raii::PhysicalDevice& gpu) {
  const std::vector<vk::QueueFamilyProperties> families = gpu.getQueueFamilyProperties();
  std::optional<uint32_t> found;
  for (uint32_t i = 0; i < families.size(); ++i) {
    if (!(families[i].queueFlags & vk::QueueFlagBits::eCompute)) continue;
    if (!(families[i].queueFlags & vk::QueueFlagBits::eGraphics)) return i;
    if (!found) found = i;
  }
  return found;
}

bool has_extension(const vk::raii::PhysicalDevice& gpu, std::string_view name) {
  return std::ranges::any_of(
      gpu.enumerateDeviceExtensionProperties(),
      [&](const vk::ExtensionProperties& one) { return one.extensionName.data() == name; });
}

template <class Features>
Features features_of(const vk::raii::PhysicalDevice& gpu) {
  return gpu.getFeatures2<vk::PhysicalDeviceFeatures2, Features>().template get<Features>();
}

bool has_dot_product(const vk::raii::PhysicalDevice& gpu) {
  return has_extension(gpu, dot_product_extension) &&
         features_of<DotProductFeatures>(gpu).shaderIntegerDotProduct != 0;
}

bool has_matrices(const vk::raii::PhysicalDevice& gpu) {
  if (!has_extension(gpu, matrix_extension) || !has_extension(gpu, subgroup_extension))
    return false;
  const auto is_wanted = [](const vk::CooperativeMatrixPropertiesNV& shape) {
    using Type = vk::ComponentTypeNV;
    return shape.MSize == matrix_side && shape.NSize == matrix_side &&
           shape.KSize == matrix_depth && shape.AType == Type::eSint8 &&
           shape.BType == Type::eSint8 && shape.CType == Type::eSint32 &&
           shape.DType == Type::eSint32 && shape.scope == vk::ScopeNV::eSubgroup;
  };
  const auto core = features_of<vk::PhysicalDeviceVulkan12Features>(gpu);
  return core.shaderInt8 != 0 && core.vulkanMemoryModel != 0 &&
         core.vulkanMemoryModelDeviceScope != 0 &&
         features_of<SubgroupFeatures>(gpu).computeFullSubgroups != 0 &&
         features_of<vk::PhysicalDeviceCooperativeMatrixFeaturesNV>(gpu).cooperativeMatrix != 0 &&
         std::ranges::any_of(gpu.getCooperativeMatrixPropertiesNV(), is_wanted);
}

Capabilities capabilities_of(const vk::raii::PhysicalDevice& gpu, const Capabilities& most) {
  const vk::PhysicalDeviceLimits limits = gpu.getProperties().limits;
  const auto core =
      gpu.getProperties2<vk::PhysicalDeviceProperties2, vk::PhysicalDeviceVulkan11Properties>()
          .get<vk::PhysicalDeviceVulkan11Properties>();
  const size_t largest_allocation = core.maxMemoryAllocationSize;
  return {std::min({most.buffer_bytes, size_t{limits.maxStorageBufferRange}, largest_allocation}),
          std::bit_floor(std::min({most.selecting_threads, limits.maxComputeWorkGroupInvocations,
                                   limits.maxComputeWorkGroupSize[0]})),
          std::min(most.launch_width, limits.maxComputeWorkGroupCount[0]),
          most.dot_product && has_dot_product(gpu),
          most.matrices && core.subgroupSize == matrix_lanes && has_matrices(gpu)};
}

// Jobs have two queues, so that one submission's start overlaps another's end.
constexpr std::array queue_priorities{1.0F, 0.0F, 0.0F};

uint32_t queue_count(const vk::raii::PhysicalDevice& gpu, uint32_t family) {
  return std::min<uint32_t>(gpu.getQueueFamilyProperties().at(family).queueCount,
                            queue_priorities.size());
}

vk::raii::Device make_device(const vk::raii::PhysicalDevice& gpu, uint32_t family,
                             const Capabilities& capabilities) {
  const vk::DeviceQueueCreateInfo queues({}, family, queue_count(gpu, family),
                                         queue_priorities.data());
  DotProductFeatures dot_product(VK_TRUE);
  vk::PhysicalDeviceCooperativeMatrixFeaturesNV matrices(VK_TRUE);
  auto subgroups = SubgroupFeatures().setComputeFullSubgroups(VK_TRUE);
  vk::PhysicalDeviceVulkan12Features core;
  std::vector<const char*> extensions;
  const auto enable = [&](const char* name, auto& features) {
    extensions.push_back(name);
    features.pNext = std::exchange(core.pNext, &features);
  };
  if (capabilities.dot_product) enable(dot_product_extension, dot_product);
  if (capabilities.matrices) {
    enable(matrix_extension, matrices);
    enable(subgroup_extension, subgroups);
    // With the memory model on, every shader's atomics need its device scope.
    core.setShaderInt8(VK_TRUE).setVulkanMemoryModel(VK_TRUE).setVulkanMemoryModelDeviceScope(
        VK_TRUE);
  }
  vk::DeviceCreateInfo device({}, queues, {}, extensions);
  device.setPNext(&core);
  return {gpu, device};
}

vk::raii::DescriptorSetLayout make_bindings(const vk::raii::Device& device) {
  std::array<vk::DescriptorSetLayoutBinding, binding_count> all;
  for (uint32_t i = 0; i < binding_count; ++i) {
    all.at(i) = {i, vk::DescriptorType::eStorageBuffer, 1, vk::ShaderStageFlagBits::eCompute};
  }
  return {device, vk::DescriptorSetLayoutCreateInfo({}, all)};
}

vk::raii::PipelineLayout make_layout(const vk::raii::Device& device,
                                     vk::DescriptorSetLayout bindings) {
  const vk::PushConstantRange arguments(vk::ShaderStageFlagBits::eCompute, 0, argument_bytes);
  return {device, vk::PipelineLayoutCreateInfo({}, bindings, arguments)};
}

struct KernelSource {
  const Shader& shader;
  uint32_t threads = group_threads;
  uint32_t queries = 1;  // of a thread
  vk::PipelineShaderStageCreateFlags flags{};
};

vk::raii::Pipeline make_pipeline(const Context& context, const KernelSource& source) {
  const std::span<const uint32_t> code = source.shader.at(context.capabilities.dot_product ? 1 : 0);
  const vk::raii::ShaderModule shader(context.device, {{}, code.size_bytes(), code.data()});
  const std::array constants{source.threads, source.queries};
  const std::array<vk::SpecializationMapEntry, 2> places{{{0, 0, 4}, {1, 4, 4}}};
  const vk::SpecializationInfo special(places.size(), places.data(), sizeof constants,
                                       constants.data());
  const vk::PipelineShaderStageCreateInfo stage(source.flags, vk::ShaderStageFlagBits::eCompute,
                                                *shader, "main", &special);
  return {context.device, nullptr, vk::ComputePipelineCreateInfo({}, stage, *context.layout)};
}

// Vulkan promises a type for each of the last choices, and lists the quickest types first.
uint32_t memory_type(const Context& context, Memory kind, uint32_t allowed) {
  using Flag = vk::MemoryPropertyFlagBits;
  const vk::MemoryPropertyFlags mapped = Flag::eHostVisible | Flag::eHostCoherent;
  for (const vk::MemoryPropertyFlags wanted :
       kind == Memory::host ? std::vector{mapped | Flag::eHostCached, mapped}
                            : std::vector{vk::MemoryPropertyFlags(Flag::eDeviceLocal)}) {
    for (uint32_t i = 0; i < context.memory_types.memoryTypeCount; ++i) {
      const vk::MemoryPropertyFlags flags = context.memory_types.memoryTypes.at(i).propertyFlags;
      if ((allowed >> i & 1) != 0 && (flags & wanted) == wanted) return i;
    }
  }
  throw DeviceError("Vulkan: no type of memory suits a buffer");
}

}  // namespace

Loader::Loader() : library(open_library()), instance(make_instance(library)) {}

bool Context::can_use(const vk::raii::PhysicalDevice& gpu) {
  const vk::PhysicalDeviceProperties basics = gpu.getProperties();
  if (basics.apiVersion < VK_API_VERSION_1_2) return false;
  const auto floats =
      gpu.getProperties2<vk::PhysicalDeviceProperties2, vk::PhysicalDeviceFloatControlsProperties>()
          .get<vk::PhysicalDeviceFloatControlsProperties>();
  return floats.shaderSignedZeroInfNanPreserveFloat32 != 0 &&
         floats.shaderRoundingModeRTEFloat32 != 0 &&
         basics.limits.maxPerStageDescriptorStorageBuffers >= binding_count &&
         compute_family(gpu).has_value();
}

Context::Context(std::shared_ptr<Loader> opened, vk::raii::PhysicalDevice given,
                 size_t memory_limit, const Capabilities& most)
    : loader(std::move(opened)),
      gpu(std::move(given)),
      properties(gpu.getProperties()),
      memory_types(gpu.getMemoryProperties()),
      capabilities(capabilities_of(gpu, most)),
      memory(memory_limit),
      allocations(properties.limits.maxMemoryAllocationCount),
      queue_family(compute_family(gpu).value()),
      device(make_device(gpu, queue_family, capabilities)),
      bindings(make_bindings(device)),
      layout(make_layout(device, *bindings)) {
  for (uint32_t i = 0; i < queue_count(gpu, queue_family); ++i) {
    queues.emplace_back(device.getQueue(queue_family, i));
  }
  for (const KernelSource& source :
       std::initializer_list<KernelSource>{{move_shader},
                                           {report_shader},
                                           {sift_shader},
                                           {int8_bounds_shader},
                                           {int8_bounds_shader, group_threads, merged_queries},
                                           {l1_bounds_shader},
                                           {bit_bounds_shader},
                                           {add_tokens_shader},
                                           {document_bounds_shader},
                                           {select_shader, capabilities.selecting_threads},
                                           {short_bounds_shader},
                                           {find_seeds_shader},
                                           {find_limits_shader},
                                           {refine_shader},
                                           {screen_shader}}) {
    pipelines.push_back(make_pipeline(*this, source));
  }
  if (!capabilities.matrices) return;
  pipelines.push_back(make_pipeline(
      *this, {.shader = matrix_screen_shader,
              .flags = vk::PipelineShaderStageCreateFlagBits::eRequireFullSubgroups}));
}

Context::Queue& Context::next_queue(Priority priority) {
  if (priority == Priority::high || queues.size() == 1) return queues.front();
  return queues.at(1 + low_streams++ % (queues.size() - 1));
}

WorkLimits Context::work_limits() const {
  if (is_discrete()) return {size_t{1} << 34, size_t{1} << (capabilities.matrices ? 39 : 36)};
  return {size_t{1} << 31, size_t{1} << (is_software() ? 27 : 32)};
}

Buffer::Buffer(Context& context, Memory kind, size_t bytes) : held_(std::make_unique<Held>()) {
  held_->bytes = round_up(std::max<size_t>(bytes, 1), 16);
  if (kind == Memory::device) {
    if (held_->bytes > context.capabilities.buffer_bytes) throw OutOfDeviceMemory();
    held_->share = context.memory.take(held_->bytes);
  }
  held_->allocation = context.allocations.take(1);
  checked([&] {
    using Usage = vk::BufferUsageFlagBits;
    held_->buffer = context.device.createBuffer(
        {{}, held_->bytes, Usage::eStorageBuffer | Usage::eTransferSrc | Usage::eTransferDst});
    const vk::MemoryRequirements needs = held_->buffer.getMemoryRequirements();
    held_->memory = context.device.allocateMemory(
        {needs.size, memory_type(context, kind, needs.memoryTypeBits)});
    held_->buffer.bindMemory(*held_->memory, 0);
    if (kind == Memory::host) held_->mapped = held_->memory.mapMemory(0, VK_WHOLE_SIZE);
  });
}

Buffer& Buffer::reserve(Context& context, Memory kind, size_t bytes) {
  if (held_ && bytes <= held_->bytes) return *this;
  held_.reset();
  // Allocating is slow, so a buffer that keeps growing does so by an eighth or more.
  const size_t roomy =
      std::min(bytes + bytes / 8 + 4096, context.capabilities.buffer_bytes / 16 * 16);
  return *this = Buffer(context, kind, std::max(bytes, roomy));
}

}  // namespace pgexact::vulkan
