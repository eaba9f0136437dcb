// The short codes of one fit for an index part, and the pass over them.
//
// They give the right batches at any time, however few rows have been encoded: a row that was
// written after its short code is read in full. They take calls as their part does, and must not
// outlive it. After a call has thrown, they are good only for the passes that are under way.
#pragma once

#include "device/short/short_store.h"
#include "util/thread_pool.h"

namespace pgexact {

class ShortCodes {
 public:
  virtual ~ShortCodes() = default;

  virtual size_t bytes() const = 0;  // that they take now

  // After the part has grown to so many slots. The new slots have nothing to encode.
  virtual void grow(size_t slots) = 0;
  // For blocks of 16 slots that had rows before these codes were made.
  virtual void add_blocks(std::span<const uint32_t> numbers) = 0;
  // These two come just before the part's write() and write_values().
  virtual void note_write(std::span<const uint32_t> slots, const EncodedRows& rows) = 0;
  virtual void note_values(std::span<const uint32_t> /*slots*/,
                           std::span<const uint64_t> /*values*/) {}

  // Whether a step is worth taking.
  virtual bool has_work() const = 0;
  // Takes the brief part of a step, which needs a turn on the device. Returns the slower part,
  // which needs none and may outlive this; or null if the step would take more than `room` bytes.
  virtual std::function<void()> begin_step(size_t room, ThreadPool& pool) = 0;
  // Whether that slower part keeps all threads busy, and for no more than a few milliseconds.
  virtual bool is_step_a_slice() const { return false; }
  // Keeps the result of that slower part, if there was one. If it failed, the step is taken again.
  virtual void end_step() = 0;

  // Whether nearly every row has a short code.
  virtual bool is_complete() const = 0;
  // The mean error of the rows' codes. Rows unlike the fit's have larger errors. `used` has a bit
  // for each slot that has a row.
  virtual double looseness(std::span<const uint16_t> used) const = 0;

  // Whether a pass for these requests would be quicker than one over the int8 codes, if few rows
  // survived.
  virtual bool suits(std::span<const ScanRequest> requests) const = 0;
  // As IndexPart's, for a request that they suit.
  virtual bool is_brief(const ScanRequest& /*request*/) { return false; }
  // For requests that they suit. A batch is the one that the int8 codes give for the same limit.
  virtual ShortBatches scan(std::span<const ScanRequest> requests) = 0;

 protected:
  // If more than one row in so many has no short code, a pass over the int8 codes is as quick.
  static constexpr size_t rows_per_uncoded = 8;
};

// What a fit gives: the means to make short codes, as often as memory comes and goes.
struct ShortFormat {
  size_t block_bytes;  // for 16 slots
  // The codes have no slots at first. It needs a turn on the device.
  std::function<std::shared_ptr<ShortCodes>()> make_codes;
};

// How many rows a step reads. Searches wait meanwhile, so it is a millisecond's worth.
inline size_t rows_per_step(RowSize size, const ThreadPool& pool) {
  return round_up(divide_up(std::min<size_t>(pool.size(), 16) << 19, size.code), slot_group);
}

}  // namespace pgexact
