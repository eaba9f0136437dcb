// The short codes of one fit for an index part: their coder, their store on the device, and which
// of their blocks are stale.
//
// A stale block's rows survive every pass, so the codes are right at any time, however few have
// been encoded. It takes calls as its part does. After a call has thrown, it is good only for the
// passes that are under way.
#pragma once

#include <deque>

#include "device/short/short_store.h"
#include "util/thread_pool.h"

namespace pgexact {

class ShortCodes {
 public:
  // It has no blocks at first. The part has the int8 rows, of this size, and must outlive this.
  ShortCodes(IndexPart& part, RowSize size, std::shared_ptr<const ShortCoder> coder)
      : part_(part),
        size_(size),
        coder_(std::move(coder)),
        store_(part.make_short_store(*coder_)) {}

  static size_t bytes(const ShortCoder& coder, size_t blocks) {
    return blocks * (coder.layout().block_bytes() + sizeof(ShortBlock));
  }

  const std::shared_ptr<const ShortCoder>& coder() const { return coder_; }
  ShortStore& store() const { return *store_; }
  size_t stale_blocks() const { return queue_.size(); }  // that have rows to encode

  // New blocks are stale, and have nothing to encode.
  void grow(size_t blocks);
  // For blocks whose rows have changed. A number may come more than once.
  void invalidate(std::span<const uint32_t> numbers);

  // Reads the rows of some stale blocks, and returns the work of encoding them, which needs no turn
  // on the device and may outlive this.
  std::function<void()> begin_encoding(ThreadPool& pool);
  // Stores the result of that work, if there was any. Blocks that it failed for are queued again.
  void end_encoding();

  // The mean error of the blocks for which `used` is not 0. Rows unlike the fit's have larger
  // errors.
  double looseness(std::span<const uint16_t> used) const;

 private:
  enum class State : uint8_t { unwritten, queued, encoding, fresh };

  struct Block {
    State state = State::unwritten;
    float looseness = 0;
  };

  struct Encoding {
    std::vector<uint32_t> numbers;
    std::vector<ShortBlock> blocks;
    Array<std::byte> codes;
    bool done = false;
  };

  void mark_stale(std::span<const uint32_t> numbers);

  IndexPart& part_;
  RowSize size_;
  std::shared_ptr<const ShortCoder> coder_;
  std::unique_ptr<ShortStore> store_;
  std::vector<Block> blocks_;
  std::deque<uint32_t> queue_;
  std::shared_ptr<Encoding> encoding_;
};

}  // namespace pgexact
