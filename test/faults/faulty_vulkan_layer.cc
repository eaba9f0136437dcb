// A Vulkan layer that fails on request, as a driver does when its GPU is lost or full. It reads a
// word from the file "fault" in the working directory, as faulty_worker.cc does. It serves one
// device.
#include <vulkan/vk_layer.h>

#include <atomic>
#include <fstream>
#include <string>

namespace {

PFN_vkGetInstanceProcAddr next_of_instance = nullptr;
PFN_vkGetDeviceProcAddr next_of_device = nullptr;
VkInstance the_instance = nullptr;
VkDevice the_device = nullptr;

bool has_fault(const std::string& wanted) {
  std::string word;
  std::ifstream("fault") >> word;
  return word == wanted;
}

// Takes the next layer off the list that the loader has put among a call's arguments.
template <class Link>
auto take_next_layer(const void* chain, VkStructureType type) {
  const auto* found = static_cast<const Link*>(chain);
  while (found->sType != type || found->function != VK_LAYER_LINK_INFO) {
    found = static_cast<const Link*>(found->pNext);
  }
  auto* link = const_cast<Link*>(found);
  const auto next = *link->u.pLayerInfo;
  link->u.pLayerInfo = next.pNext;
  return next;
}

#define NEXT(name) reinterpret_cast<PFN_##name>(next_of_device(the_device, #name))

VkResult create_instance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* allocator,
                         VkInstance* out) {
  next_of_instance = take_next_layer<VkLayerInstanceCreateInfo>(
                         info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO)
                         .pfnNextGetInstanceProcAddr;
  const VkResult result = reinterpret_cast<PFN_vkCreateInstance>(
      next_of_instance(nullptr, "vkCreateInstance"))(info, allocator, out);
  the_instance = *out;
  return result;
}

VkResult create_device(VkPhysicalDevice gpu, const VkDeviceCreateInfo* info,
                       const VkAllocationCallbacks* allocator, VkDevice* out) {
  next_of_device = take_next_layer<VkLayerDeviceCreateInfo>(
                       info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO)
                       .pfnNextGetDeviceProcAddr;
  const VkResult result = reinterpret_cast<PFN_vkCreateDevice>(
      next_of_instance(the_instance, "vkCreateDevice"))(gpu, info, allocator, out);
  the_device = *out;
  return result;
}

VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo* work, VkFence fence) {
  return has_fault("lost") ? VK_ERROR_DEVICE_LOST : NEXT(vkQueueSubmit)(queue, count, work, fence);
}

// A device is reported lost only once it is idle, because the caller may then free what it was
// using.
template <class Wait>
VkResult faulty_wait(const Wait& wait) {
  static std::atomic<unsigned> calls = 0;
  if (has_fault("full_waiting") && ++calls % 2 == 1) return VK_ERROR_OUT_OF_HOST_MEMORY;
  const VkResult result = wait();
  return result == VK_SUCCESS && has_fault("lost_waiting") ? VK_ERROR_DEVICE_LOST : result;
}

VkResult poll_fence(VkDevice device, VkFence fence) {
  return faulty_wait([&] { return NEXT(vkGetFenceStatus)(device, fence); });
}

VkResult wait_for_fences(VkDevice device, uint32_t count, const VkFence* fences, VkBool32 all,
                         uint64_t timeout) {
  return faulty_wait([&] { return NEXT(vkWaitForFences)(device, count, fences, all, timeout); });
}

VkResult allocate(VkDevice device, const VkMemoryAllocateInfo* info,
                  const VkAllocationCallbacks* allocator, VkDeviceMemory* out) {
  if (has_fault("full")) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  return NEXT(vkAllocateMemory)(device, info, allocator, out);
}

template <class Function>
PFN_vkVoidFunction untyped(Function* function) {
  return reinterpret_cast<PFN_vkVoidFunction>(function);
}

PFN_vkVoidFunction function_of_device(VkDevice device, const char* given) {
  const std::string name = given;
  if (name == "vkGetDeviceProcAddr") return untyped(function_of_device);
  if (name == "vkQueueSubmit") return untyped(submit);
  if (name == "vkGetFenceStatus") return untyped(poll_fence);
  if (name == "vkWaitForFences") return untyped(wait_for_fences);
  if (name == "vkAllocateMemory") return untyped(allocate);
  return next_of_device(device, given);
}

PFN_vkVoidFunction function_of_instance(VkInstance instance, const char* given) {
  const std::string name = given;
  if (name == "vkGetInstanceProcAddr") return untyped(function_of_instance);
  if (name == "vkCreateInstance") return untyped(create_instance);
  if (name == "vkCreateDevice") return untyped(create_device);
  return next_of_instance(instance, given);
}

}  // namespace

extern "C" VkResult vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface* interface) {
  interface->loaderLayerInterfaceVersion = 2;
  interface->pfnGetInstanceProcAddr = function_of_instance;
  interface->pfnGetDeviceProcAddr = function_of_device;
  return VK_SUCCESS;
}
