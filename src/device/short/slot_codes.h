// Short codes that lie in the order of their slots, in a GPU's store.
//
// A write marks its block of 16 slots as stale. A stale block's rows survive every pass, until the
// block has been encoded again on the host.
#pragma once

#include <deque>

#include "device/short/short_codes.h"

namespace pgexact {

class SlotCodes final : public ShortCodes {
 public:
  // The part has the int8 rows, of this size.
  SlotCodes(IndexPart& part, RowSize size, std::shared_ptr<const ShortCoder> coder)
      : part_(part),
        size_(size),
        coder_(std::move(coder)),
        store_(part.make_short_store(*coder_)) {}

  static size_t block_bytes(const ShortCoder& coder) {
    return coder.layout().block_bytes() + sizeof(ShortBlock);
  }

  size_t bytes() const override { return blocks_.size() * block_bytes(*coder_); }

  void grow(size_t slots) override;
  void add_blocks(std::span<const uint32_t> numbers) override { invalidate(numbers); }
  void note_write(std::span<const uint32_t> slots, const EncodedRows& rows) override;

  bool has_work() const override { return !is_complete(); }
  std::function<void()> begin_step(size_t room, ThreadPool& pool) override;
  void end_step() override;

  bool is_complete() const override;
  double looseness(std::span<const uint16_t> used) const override;

  bool suits(std::span<const ScanRequest> requests) const override {
    return queue_.size() <= blocks_.size() / rows_per_uncoded && store_->suits(requests);
  }
  ShortBatches scan(std::span<const ScanRequest> requests) override {
    return store_->scan(requests);
  }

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

  // Queues blocks to be encoded. A number may come more than once.
  void invalidate(std::span<const uint32_t> numbers);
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
