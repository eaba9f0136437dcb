// Short codes on the cpu device, ordered by tenant and cell. See codec/cells/cell_run.h.
//
// In the background it makes one run at a time: of the unordered rows, of small runs that are worth
// merging, or of a run that has become stale or was ordered by other keys. The old runs serve until
// the new one is complete.
#pragma once

#include "device/short/host_part.h"
#include "device/short/order_keys.h"
#include "device/short/run_builder.h"
#include "device/short/short_codes.h"

namespace pgexact {

class CellCodes final : public ShortCodes {
 public:
  // The part is one on the host, and the pool and the budget are its device's. The keys must
  // outlive this.
  CellCodes(IndexPart& part, std::shared_ptr<const StageCoder> coder, const OrderKeys& keys,
            ThreadPool& pool, Budget& memory)
      : part_(part),
        host_(*part.on_host()),
        coder_(std::move(coder)),
        keys_(keys),
        pool_(pool),
        memory_(memory) {}

  size_t bytes() const override;

  void grow(size_t slots) override;
  void add_blocks(std::span<const uint32_t> numbers) override;
  void note_write(std::span<const uint32_t> slots, const EncodedRows& rows) override;
  void note_values(std::span<const uint32_t> slots, std::span<const uint64_t> values) override;

  bool has_work() const override;
  std::function<void()> begin_step(size_t room, ThreadPool& pool) override;
  bool is_step_a_slice() const override { return build_ && build_->builder->is_reading_rows(); }
  void end_step() override;

  bool is_complete() const override;
  double looseness(std::span<const uint16_t> used) const override;

  bool suits(std::span<const ScanRequest> /*requests*/) const override {
    return unordered_.size() <= slots_ / rows_per_uncoded;
  }
  bool is_brief(const ScanRequest& request) override;
  ShortBatches scan(std::span<const ScanRequest> requests) override;

 private:
  // A run that is being made.
  struct Build {
    std::shared_ptr<RunBuilder> builder;
    std::optional<size_t> tenant_column;
    SlotSet slots;  // of its rows that have not changed since it began
  };

  std::shared_ptr<const std::vector<uint32_t>> listed_unordered();
  void unorder(uint32_t slot, bool has_row);
  bool has_many_unordered() const;
  bool is_outdated(const CurrentRun& current) const;
  bool begin_build(size_t most_rows);
  Range fullest_zone() const;
  void add_small_runs(Range zone, size_t most_rows, SlotSet& chosen) const;

  IndexPart& part_;
  HostPart& host_;
  std::shared_ptr<const StageCoder> coder_;
  const OrderKeys& keys_;
  ThreadPool& pool_;
  Budget& memory_;

  size_t slots_ = 0;
  std::vector<CurrentRun> runs_;
  SlotSet unordered_;
  // The same slots, listed for the passes. Null from a change until the next pass.
  std::shared_ptr<const std::vector<uint32_t>> unordered_list_;
  std::mutex listing_;  // among passes
  std::optional<Build> build_;
  RecallControl recall_;
};

}  // namespace pgexact
