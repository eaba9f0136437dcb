// An index part that keeps short codes in step with its int8 rows, on any device.
//
// They are fitted and encoded in the background, a step at a time, and a row that is written is
// read in full until it has been encoded again. They are fitted anew if the rows drift, and the old
// codes serve until the new ones are complete. Short codes change no batch.
#pragma once

#include "device/device.h"
#include "device/short/order_keys.h"
#include "device/short/short_codes.h"

namespace pgexact {

// The most memory that short codes need; none if so many rows would get none.
struct ShortCodeNeeds {
  size_t slot_bytes = 0;  // with a pass's bounds
  size_t fit_bytes = 0;
};
ShortCodeNeeds short_code_needs(ShortCodeTerms terms, RowSize size, size_t slots);

class ShortCodedPart final : public IndexPart {
 public:
  // `plain` is an empty part of the device. `reserve` is the memory that is kept free for a slot's
  // short code, which then takes more only if half of the device stays free; or else 0.
  ShortCodedPart(Device& device, std::unique_ptr<IndexPart> plain, RowSize size,
                 ShortCodeTerms terms, size_t reserve = 0);

  void grow(size_t slots) override;
  void write(std::span<const uint32_t> slots, const EncodedRows& rows) override;
  void read(std::span<const uint32_t> slots, RowSpace out) override { plain_->read(slots, out); }
  void write_values(std::span<const uint32_t> slots, std::span<const uint64_t> values) override;
  void read_values(std::span<const uint32_t> slots, std::span<uint64_t> out) override {
    plain_->read_values(slots, out);
  }
  std::vector<Batch> scan(std::span<const ScanRequest> requests) override;
  bool is_brief(const ScanRequest& request) override;

  // Takes a brief step towards complete short codes. Returns null if there is none to take; or else
  // slower work, to run before the next step. That work needs no turn on the device, and may
  // outlive the part.
  //
  // Until the part has short codes, its searches would keep the threads from that work. So it does
  // slices of the work within this call, for as long as `may_go_on` allows.
  std::function<void()> improve(const std::function<bool()>& may_go_on = [] { return false; });
  // These two alone may be called at any time. The first is their memory, once they are complete.
  size_t short_code_bytes() const { return complete_bytes_; }
  // Whether a step is worth trying although nothing has been written: the last one was put off for
  // want of memory, or searches have shown a better order for the rows.
  bool wants_step() const { return lacks_memory_ || has_new_keys_; }

 private:
  // What a fit's slower work leaves for the next step.
  struct Fit {
    std::optional<ShortFormat> format;
    bool done = false;
  };

  // The codes of one fit, if there are any. The format outlasts them, so that codes which were
  // dropped for want of memory can come back without a fit.
  struct Generation {
    std::optional<ShortFormat> format;
    std::shared_ptr<ShortCodes> codes;
  };

  size_t free_bytes() const;
  size_t most_row_bytes() const;
  bool make_room(size_t bytes);
  template <class Change>
  void change_codes(const Change& change);
  void drop(Generation& generation);
  std::function<void()> next_step();
  bool needs_fit();
  std::vector<uint32_t> sample_slots(size_t rows) const;
  std::function<void()> begin_fit();
  void end_fit(Fit& fit);
  void make_next();
  bool wants_few(const ScanRequest& request) const;
  bool tries_short_codes(std::span<const ScanRequest> requests);
  ShortBatches scan_short_codes(std::span<const ScanRequest> requests);

  Device& device_;
  std::unique_ptr<IndexPart> plain_;
  RowSize size_;
  ShortCodeTerms terms_;
  size_t reserve_;
  std::vector<uint16_t> used_;    // by block of 16 slots: a bit for each slot that has a row
  std::vector<bool> is_written_;  // by block
  OrderKeys keys_;

  // A fit gives a format, which waits for memory. Its codes are then the next ones until they are
  // complete, and from then on the working ones.
  bool is_fit_due_ = false;
  std::shared_ptr<Fit> fit_;
  std::optional<ShortFormat> waiting_format_;
  Generation next_;
  Generation working_;

  size_t written_ = 0;           // slots, since the last check for drift
  size_t due_at_ = 0;            // of those, for the next check
  double fitted_looseness_ = 0;  // 0 until the latest fit's codes have been complete
  size_t failures_ = 0;          // passes in a row in which short codes served no request
  size_t skipped_passes_ = 0;    // that are yet to be made without them
  std::mutex among_passes_;      // for those two and the keys
  std::atomic<size_t> complete_bytes_ = 0;
  std::atomic<bool> lacks_memory_ = false;
  std::atomic<bool> has_new_keys_ = false;
};

}  // namespace pgexact
