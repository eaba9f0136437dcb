// Makes a run out of some slots of a part, a step at a time.
//
// It reads the rows twice, in the order of their slots, which suits rows that are in a file: once
// to sketch them, and after ordering the sketches, to encode them. A row may change meanwhile. The
// run then has a stale code for it, and the caller must know which those are.
#pragma once

#include "codec/cells/cell_run.h"
#include "device/scan_device.h"

namespace pgexact {

class RunBuilder : public std::enable_shared_from_this<RunBuilder> {
 public:
  // Takes all the memory that it may need from the budget. The run keeps its part of that.
  RunBuilder(std::shared_ptr<const StageCoder> coder, SlotSet slots,
             std::optional<size_t> tenant_column, Budget& memory);

  // How many slots, from a span of so many, a builder can take within these bytes.
  static size_t most_slots(const StageCoder& coder, size_t span, size_t bytes);

  // Reads the next rows, and returns the work on them, which needs no turn on the device and keeps
  // this alive. If that work fails or is dropped, the next call returns it again. It calls
  // `on_free` at once for each slot that it finds to be free, and leaves that slot out.
  std::function<void()> next_step(IndexPart& part, const std::function<void(uint32_t)>& on_free,
                                  ThreadPool& pool);

  bool is_reading_rows() const { return phase_ == Phase::sketching || phase_ == Phase::encoding; }
  bool is_done() const { return phase_ == Phase::done; }
  // Once it is done. Null if every slot was free.
  std::shared_ptr<const CellRun> run() const { return run_; }

 private:
  enum class Phase { listing, sketching, ordering, encoding, done };

  EncodedRows read_next(IndexPart& part, const ThreadPool& pool);
  void list();
  void sketch(const EncodedRows& rows, ThreadPool& pool);
  void drop_free_slots();
  void order(ThreadPool& pool);
  void encode(const EncodedRows& rows, ThreadPool& pool);
  void advance(size_t rows, Phase next);

  std::shared_ptr<const StageCoder> coder_;
  SlotSet given_;
  std::optional<size_t> tenant_column_;
  Budget& memory_;
  Budget::Share scratch_;

  Phase phase_ = Phase::listing;
  size_t done_ = 0;  // of the slots, in this phase
  std::optional<EncodedBuffer> buffer_;
  std::vector<uint32_t> slots_;  // free ones become no_slot, and are then dropped
  // These three go by the place of a slot in that list.
  std::vector<uint64_t> tenants_;
  Array<int8_t> sketches_;
  std::vector<uint32_t> lanes_;
  std::shared_ptr<CellRun> run_;
};

}  // namespace pgexact
