// Keeps the short codes of one of the cpu device's index parts in step with its int8 rows.
//
// They are fitted and encoded in the background, a step at a time, and used once they are complete.
// From then on a written row is encoded at once, and they are fitted again if the rows drift. Like
// the part, it takes one call at a time.
#pragma once

#include "codec/short/short_pass.h"
#include "device/scan_device.h"

namespace pgexact {

class ShortCodes {
 public:
  // `rows` is the part's, and must outlive this.
  ShortCodes(const EncodedBuffer& rows, ThreadPool& pool, Budget& memory)
      : rows_(rows), pool_(pool), memory_(memory) {}

  // Call after the part has done the same.
  void grow();
  void write(std::span<const uint32_t> slots);

  // As IndexPart's.
  std::function<void()> improve();
  size_t bytes() const { return ready_bytes_; }

  // Empty if the int8 codes alone would answer these requests sooner.
  std::optional<std::vector<Batch>> scan(std::span<const ScanRequest> requests) const;

 private:
  struct Store {
    Budget::Share share;
    Array<std::byte> codes;
    std::vector<ShortBlock> blocks;
  };

  bool is_ready() const { return store_ && encoded_ == rows_.rows().count; }
  bool needs_fit();
  std::function<void()> begin_fit();
  Budget::Share take_spare(size_t bytes) const;
  void drop();
  void allocate();
  void encode(Range slots);
  void encode_more(size_t slots);
  double looseness() const;

  const EncodedBuffer& rows_;
  ThreadPool& pool_;
  Budget& memory_;
  // A fit under way, which writes its result here outside any call.
  std::shared_ptr<std::optional<ShortCoder>> fit_;
  std::optional<ShortCoder> coder_;
  std::optional<Store> store_;
  size_t encoded_ = 0;  // slots, from the first
  size_t written_ = 0;  // since the rows were last looked at
  size_t due_at_ = 0;   // of those, to look again
  double fitted_looseness_ = 0;
  std::atomic<size_t> ready_bytes_ = 0;
};

}  // namespace pgexact
