#include "device/opencl/queue.h"

#include "device/device.h"

namespace pgexact::opencl {
namespace {

constexpr const char* kernel_source =
#include "opencl_kernels.inc"
    ;

constexpr std::array kernel_names{"screen",       "verify",     "dense",       "add_rows",
                                  "move_rows",    "bounds",     "gather",      "write_blocks",
                                  "short_bounds", "find_seeds", "find_limits", "refine",
                                  "move_values",  "sift",       "add_tokens",  "document_bounds"};

// Calls a function whose last argument receives the status.
template <class Create, class Release, class... Arguments>
auto create(Create make, Release release, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  auto* handle = make(arguments..., &status);
  check(status);
  return Owned<decltype(handle)>(handle, release);
}

}  // namespace

Context::Context(cl_device_id id, size_t memory_limit)
    : device(id),
      memory(memory_limit),
      largest_buffer(property<cl_ulong>(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE)),
      context(create(PGEXACT_CL(clCreateContext), PGEXACT_CL(clReleaseContext), nullptr, 1U, &id,
                     nullptr, nullptr)) {
  const char* source = kernel_source;
  program = create(PGEXACT_CL(clCreateProgramWithSource), PGEXACT_CL(clReleaseProgram),
                   context.get(), 1U, &source, nullptr);
  if (PGEXACT_CL(clBuildProgram)(program.get(), 1, &id, "-cl-std=CL1.2 -w", nullptr, nullptr) ==
      CL_SUCCESS) {
    return;
  }
  std::string log(size_t{1} << 16, '\0');
  PGEXACT_CL(clGetProgramBuildInfo)
  (program.get(), id, CL_PROGRAM_BUILD_LOG, log.size() - 1, log.data(), nullptr);
  throw DeviceError(std::string("OpenCL: could not build the kernels: ") + log.c_str());
}

Buffer& Buffer::reserve(Context& context, size_t bytes) {
  if (memory_ != nullptr && bytes <= share_.bytes()) return *this;
  if (bytes > context.largest_buffer) throw OutOfDeviceMemory();
  *this = {};
  Budget::Share share = context.memory.take(std::max<size_t>(bytes, 1));
  memory_ = create(PGEXACT_CL(clCreateBuffer), PGEXACT_CL(clReleaseMemObject),
                   context.context.get(), cl_mem_flags{CL_MEM_READ_WRITE}, share.bytes(), nullptr);
  share_ = std::move(share);
  return *this;
}

Queue::Queue(Context& context)
    : context_(context),
      queue_(create(PGEXACT_CL(clCreateCommandQueue), PGEXACT_CL(clReleaseCommandQueue),
                    context.context.get(), context.device, cl_command_queue_properties{0})) {
  for (size_t i = 0; i < kernels_.size(); ++i) {
    kernels_[i] = create(PGEXACT_CL(clCreateKernel), PGEXACT_CL(clReleaseKernel),
                         context.program.get(), kernel_names.at(i));
  }
}

void Queue::copy(const Buffer& from, const Buffer& to, size_t bytes) const {
  if (bytes == 0) return;
  check(PGEXACT_CL(clEnqueueCopyBuffer)(queue_.get(), from.get(), to.get(), 0, 0, bytes, 0, nullptr,
                                        nullptr));
}

void Queue::finish() const { check(PGEXACT_CL(clFinish)(queue_.get())); }

void Queue::enqueue(cl_kernel kernel, size_t items) const {
  if (items == 0) return;
  const size_t all = round_up(items, slot_group);
  check(PGEXACT_CL(clEnqueueNDRangeKernel)(queue_.get(), kernel, 1, nullptr, &all, &slot_group, 0,
                                           nullptr, nullptr));
}

}  // namespace pgexact::opencl
