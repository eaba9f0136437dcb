#include "device/vulkan/stream.h"

#include <cstring>

#include "device/vulkan/arguments.h"
#include "util/stopwatch.h"

namespace pgexact::vulkan {
namespace {

using Access = vk::AccessFlagBits;
using Stage = vk::PipelineStageFlagBits;

constexpr vk::PipelineStageFlags working_stages = Stage::eComputeShader | Stage::eTransfer;
constexpr vk::AccessFlags any_write = Access::eShaderWrite | Access::eTransferWrite;

// The most that Vulkan lets a command carry, which saves a copy from the host's memory.
constexpr size_t most_inline_bytes = 65536;
constexpr size_t most_staged_bytes = size_t{4} << 20;
// Waking from a sleep would add much to a short pass, so its thread polls for this long first.
constexpr double polling_seconds = 1e-3;

}  // namespace

Stream::Stream(Context& context, Priority priority)
    : context_(context),
      queue_(context.next_queue(priority)),
      polls_(priority == Priority::high && !context.is_software()) {
  checked([&] {
    const vk::raii::Device& device = context.device;
    command_pool_ =
        device.createCommandPool({vk::CommandPoolCreateFlagBits::eTransient, context.queue_family});
    commands_ = std::move(
        device.allocateCommandBuffers({*command_pool_, vk::CommandBufferLevel::ePrimary, 1})[0]);
    const vk::DescriptorPoolSize size(vk::DescriptorType::eStorageBuffer, binding_count);
    binding_pool_ = device.createDescriptorPool(
        {vk::DescriptorPoolCreateFlagBits::eFreeDescriptorSet, 1, size});
    bindings_ = std::move(device.allocateDescriptorSets({*binding_pool_, *context.bindings})[0]);
    done_ = device.createFence({});
  });
}

void Stream::begin(std::span<const Buffer* const> buffers) {
  checked([&] {
    command_pool_.reset();
    commands_.begin({vk::CommandBufferUsageFlagBits::eOneTimeSubmit});
  });
  has_commands_ = false;
  if (buffers.empty()) return;
  // Spare bindings repeat the last buffer, so that none names one that has been freed.
  std::array<vk::DescriptorBufferInfo, binding_count> bound;
  std::array<vk::WriteDescriptorSet, binding_count> writes;
  for (uint32_t i = 0; i < binding_count; ++i) {
    bound.at(i)
        .setBuffer(buffers[std::min<size_t>(i, buffers.size() - 1)]->get())
        .setRange(VK_WHOLE_SIZE);
    writes.at(i) = {*bindings_, i, 0, 1, vk::DescriptorType::eStorageBuffer, nullptr, &bound.at(i)};
  }
  context_.device.updateDescriptorSets(writes, {});
  commands_.bindDescriptorSets(vk::PipelineBindPoint::eCompute, *context_.layout, 0, *bindings_,
                               {});
}

void Stream::wait_for_earlier_commands() {
  if (!std::exchange(has_commands_, true)) return;
  const vk::MemoryBarrier barrier(any_write,
                                  any_write | Access::eShaderRead | Access::eTransferRead);
  commands_.pipelineBarrier(working_stages, working_stages, {}, barrier, {}, {});
}

void Stream::upload(const Buffer& to, std::span<const std::byte> bytes) {
  wait_for_earlier_commands();
  if (bytes.size() <= most_inline_bytes) {
    commands_.updateBuffer<std::byte>(to.get(), 0,
                                      {static_cast<uint32_t>(bytes.size()), bytes.data()});
    return;
  }
  std::ranges::copy(bytes,
                    staging_.reserve(context_, Memory::host, bytes.size()).data<std::byte>());
  commands_.copyBuffer(staging_.get(), to.get(), vk::BufferCopy(0, 0, bytes.size()));
}

void Stream::dispatch(Kernel kernel, size_t work_groups, std::span<const std::byte> arguments) {
  std::array<uint32_t, argument_bytes / 4> words{static_cast<uint32_t>(work_groups)};
  std::memcpy(&words[1], arguments.data(), arguments.size());
  wait_for_earlier_commands();
  commands_.bindPipeline(vk::PipelineBindPoint::eCompute,
                         *context_.pipelines.at(static_cast<size_t>(kernel)));
  commands_.pushConstants<uint32_t>(*context_.layout, vk::ShaderStageFlagBits::eCompute, 0, words);
  const size_t height = divide_up(work_groups, context_.capabilities.launch_width);
  commands_.dispatch(static_cast<uint32_t>(divide_up(work_groups, height)),
                     static_cast<uint32_t>(height), 1);
}

void Stream::finish() {
  commands_.pipelineBarrier(working_stages, Stage::eHost, {},
                            vk::MemoryBarrier(any_write, Access::eHostRead), {}, {});
  checked([&] {
    commands_.end();
    context_.device.resetFences(*done_);
    const std::lock_guard lock(queue_.turn);
    queue_.queue.submit(vk::SubmitInfo({}, {}, *commands_), *done_);
  });
  for (const Stopwatch waited; !is_done(polls_ && waited.seconds() < polling_seconds);) {
  }
}

// An exception frees buffers, so only a lost device may throw one while a submission is unfinished.
bool Stream::is_done(bool polls) try {
  return checked([&] {
    const vk::Result result =
        polls ? done_.getStatus() : context_.device.waitForFences(*done_, VK_TRUE, UINT64_MAX);
    return result == vk::Result::eSuccess;
  });
} catch (const OutOfDeviceMemory&) {
  return false;
}

Buffer Stream::grown(const Buffer& old, size_t bytes) {
  Buffer larger(context_, Memory::device, bytes);
  begin({});
  if (old.size() > 0)
    commands_.copyBuffer(old.get(), larger.get(), vk::BufferCopy(0, 0, old.size()));
  if (old.size() < larger.size()) commands_.fillBuffer(larger.get(), old.size(), VK_WHOLE_SIZE, 0);
  finish();
  return larger;
}

void Stream::write(const Buffer& to, const Tiling& tiling, std::span<const uint32_t> numbers,
                   const void* rows) {
  move_rows(to, tiling, numbers, static_cast<const std::byte*>(rows), nullptr);
}

void Stream::read(const Buffer& from, const Tiling& tiling, std::span<const uint32_t> numbers,
                  void* rows) {
  move_rows(from, tiling, numbers, nullptr, static_cast<std::byte*>(rows));
}

// One of `from` and `to` is null.
void Stream::move_rows(const Buffer& held, const Tiling& tiling, std::span<const uint32_t> numbers,
                       const std::byte* from, std::byte* to) {
  const size_t size = tiling.row_bytes;
  const size_t padded = tiling.pieces() * tiling.piece_bytes;
  if (padded == 0) return;
  const size_t element = tiling.piece_bytes % chunk_bytes == 0 ? chunk_bytes : sizeof(uint32_t);
  const size_t step = divide_up(most_staged_bytes, padded + sizeof(uint32_t));
  for (size_t done = 0; done < numbers.size(); done += step) {
    const auto some = numbers.subspan(done, std::min(step, numbers.size() - done));
    const size_t rows_at = round_up(some.size_bytes(), chunk_bytes);
    staging_.reserve(context_, Memory::host, rows_at + some.size() * padded);
    std::ranges::copy(some, staging_.data<uint32_t>());
    std::byte* staged = staging_.data<std::byte>() + rows_at;
    for (size_t i = 0; from != nullptr && i < some.size(); ++i) {
      std::fill_n(std::copy_n(from + (done + i) * size, size, staged + i * padded), padded - size,
                  std::byte{0});
    }
    begin(std::array<const Buffer*, 2>{&held, &staging_});
    launch(Kernel::move, divide_up(some.size() * padded / element, group_threads),
           MoveArguments{from != nullptr, element == chunk_bytes, narrow(some.size()),
                         narrow(padded / element), narrow(tiling.piece_bytes / element),
                         narrow(tiling.tile_rows), narrow(tiling.tile_pieces),
                         narrow(tiling.first_piece), narrow(rows_at / element)});
    finish();
    for (size_t i = 0; to != nullptr && i < some.size(); ++i) {
      std::copy_n(staged + i * padded, size, to + (done + i) * size);
    }
  }
}

}  // namespace pgexact::vulkan
