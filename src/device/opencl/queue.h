// Owners of OpenCL's contexts, queues and memory. A Context must outlive its queues and buffers.
// Failures throw OutOfDeviceMemory or DeviceError.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>

#include "device/opencl/api.h"
#include "util/memory.h"

namespace pgexact::opencl {

// The kernels take codes padded with zeros to a whole number of these.
inline constexpr size_t chunk_dims = 16;

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

// A device, with the kernels built for it.
struct Context {
  Context(cl_device_id id, size_t memory_limit);

  cl_device_id device;
  Budget memory;
  size_t largest_buffer;  // in bytes
  Owned<cl_context> context;
  Owned<cl_program> program;
};

// Uninitialised device memory, counted against the budget.
class Buffer {
 public:
  // Makes room for at least this much; growing drops the contents.
  Buffer& reserve(Context& context, size_t bytes);

  cl_mem get() const { return memory_.get(); }

 private:
  Budget::Share share_;
  Owned<cl_mem> memory_;
};

enum class Kernel {
  screen,
  verify,
  dense,
  add_rows,
  move_rows,
  bounds,
  gather,
  write_blocks,
  short_bounds,
  find_seeds,
  find_limits,
  refine,
  move_values,
  sift,
  add_tokens,
  document_bounds
};

// An ordered queue, for one thread at a time. Copies to and from the host end before they return.
class Queue {
 public:
  explicit Queue(Context& context);

  Context& context() const { return context_; }

  template <class T>
  void write(const Buffer& to, size_t first, std::span<const T> values) const {
    check(PGEXACT_CL(clEnqueueWriteBuffer)(queue_.get(), to.get(), CL_TRUE, first * sizeof(T),
                                           values.size_bytes(), values.data(), 0, nullptr,
                                           nullptr));
  }
  template <class T>
  const Buffer& assign(Buffer& to, std::span<const T> values) const {
    write(to.reserve(context_, values.size_bytes()), 0, values);
    return to;
  }
  template <class T>
  void read(const Buffer& from, std::span<T> values, size_t first = 0) const {
    if (values.empty()) return;
    check(PGEXACT_CL(clEnqueueReadBuffer)(queue_.get(), from.get(), CL_TRUE, first * sizeof(T),
                                          values.size_bytes(), values.data(), 0, nullptr, nullptr));
  }
  template <class T>
  void fill(const Buffer& to, size_t first, size_t count, const T& value) const {
    check(PGEXACT_CL(clEnqueueFillBuffer)(queue_.get(), to.get(), &value, sizeof(T),
                                          first * sizeof(T), count * sizeof(T), 0, nullptr,
                                          nullptr));
  }
  void copy(const Buffer& from, const Buffer& to, size_t bytes) const;
  void finish() const;

  // Queues at least `items` work items. An argument is a Buffer, a count, or a struct.
  template <class... Arguments>
  void launch(Kernel kernel, size_t items, const Arguments&... arguments) const {
    cl_kernel handle = kernels_.at(static_cast<size_t>(kernel)).get();
    cl_uint index = 0;
    (set_argument(handle, index++, arguments), ...);
    enqueue(handle, items);
  }

 private:
  template <class T>
  static void set_argument(cl_kernel kernel, cl_uint index, const T& value) {
    const auto set = [&]<class Plain>(const Plain plain) {
      // NOLINTNEXTLINE(bugprone-sizeof-expression): a buffer's handle is a pointer
      check(PGEXACT_CL(clSetKernelArg)(kernel, index, sizeof(Plain), &plain));
    };
    if constexpr (std::is_same_v<T, Buffer>) {
      set(value.get());
    } else if constexpr (std::is_integral_v<T>) {
      set(static_cast<cl_uint>(value));
    } else {
      set(value);
    }
  }
  void enqueue(cl_kernel kernel, size_t items) const;

  Context& context_;
  Owned<cl_command_queue> queue_;
  std::array<Owned<cl_kernel>, 16> kernels_;
};

}  // namespace pgexact::opencl
