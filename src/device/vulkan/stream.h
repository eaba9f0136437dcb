// Commands for a Vulkan GPU, which one thread at a time records, submits and waits for.
//
// Each command sees what earlier ones wrote. Commands that are not submitted, because something
// threw, are dropped by the next begin().
#pragma once

#include "device/vulkan/context.h"

namespace pgexact::vulkan {

// Shaders load this many bytes at once, and codes are padded with zeros to a whole number of them.
inline constexpr size_t chunk_bytes = 16;

// For a shader, whose buffers are small enough for any count of their elements.
inline uint32_t narrow(size_t count) { return static_cast<uint32_t>(count); }

// How rows lie in a buffer. A row is cut into pieces, and a tile of rows lies a piece at a time:
// the first piece of each row, then the second of each.
struct Tiling {
  size_t row_bytes;    // on the host
  size_t piece_bytes;  // a multiple of 4
  size_t tile_rows;
  size_t first_piece = 0;
  size_t tile_pieces = divide_up(row_bytes, piece_bytes);  // room, for each row

  size_t pieces() const { return divide_up(row_bytes, piece_bytes); }
  size_t bytes_for(size_t rows) const {
    return round_up(rows, tile_rows) * tile_pieces * piece_bytes;
  }
};

class Stream {
 public:
  Stream(Context& context, Priority priority);

  Context& context() const { return context_; }

  // Starts a submission, whose shaders have these buffers as their bindings in turn.
  void begin(std::span<const Buffer* const> buffers);
  // To the start of the buffer, at most once in a submission. The size is a multiple of 4.
  void upload(const Buffer& to, std::span<const std::byte> bytes);
  template <class Arguments>
  void launch(Kernel kernel, size_t work_groups, const Arguments& arguments) {
    static_assert(sizeof(uint32_t) + sizeof arguments <= argument_bytes);
    dispatch(kernel, work_groups, std::as_bytes(std::span(&arguments, 1)));
  }
  // Submits, and waits until the host can read the results.
  void finish();

  // Each of these makes submissions of its own.
  Buffer grown(const Buffer& old, size_t bytes);  // a copy that zeros extend
  void write(const Buffer& to, const Tiling& tiling, std::span<const uint32_t> numbers,
             const void* rows);
  void read(const Buffer& from, const Tiling& tiling, std::span<const uint32_t> numbers,
            void* rows);

 private:
  void dispatch(Kernel kernel, size_t work_groups, std::span<const std::byte> arguments);
  void wait_for_earlier_commands();
  bool is_done(bool polls);
  void move_rows(const Buffer& held, const Tiling& tiling, std::span<const uint32_t> numbers,
                 const std::byte* from, std::byte* to);

  Context& context_;
  Context::Queue& queue_;
  bool polls_;
  vk::raii::CommandPool command_pool_{nullptr};
  vk::raii::CommandBuffer commands_{nullptr};
  vk::raii::DescriptorPool binding_pool_{nullptr};
  vk::raii::DescriptorSet bindings_{nullptr};
  vk::raii::Fence done_{nullptr};
  Buffer staging_;
  bool has_commands_ = false;
};

}  // namespace pgexact::vulkan
