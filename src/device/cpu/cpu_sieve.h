// The values of one of the cpu device's index parts, and the start of a pass that has sieves.
//
// Where a sieve keeps few slots, their rows are read at once. The slots that it keeps elsewhere
// become the request's mask, for the pass proper.
#pragma once

#include "device/scan_device.h"
#include "device/short/host_part.h"
#include "util/growing_array.h"
#include "util/thread_pool.h"

namespace pgexact {

class CpuSieve {
 public:
  // The references are the part's.
  CpuSieve(const Codec& codec, const EncodedRows& rows, size_t columns, ThreadPool& pool)
      : codec_(codec), rows_(rows), columns_(columns), pool_(pool) {}

  size_t slot_bytes() const { return columns_ * sizeof(uint64_t); }
  // As IndexPart's.
  void grow(size_t slots);
  void write(std::span<const uint32_t> slots, std::span<const uint64_t> values);
  void read(std::span<const uint32_t> slots, std::span<uint64_t> out) const;

  ValueTable values() const { return {values_.data(), columns_}; }

  // The requests that `pass` gets have no sieve, unless `runs_sieve` says that it runs theirs
  // itself. Reading one row out of order costs as much as the pass does for `slots_per_row` slots.
  std::vector<Batch> scan(std::span<const ScanRequest> requests, size_t slots_per_row,
                          const Scan& pass, const RunsSieve& runs_sieve = nullptr) const;

 private:
  struct Sifted;

  void sift(const Stretch& stretch, const ScanRequest& request, Sifted& sifted,
            size_t slots_per_row, std::unique_ptr<CpuPass>& gathering) const;

  const Codec& codec_;
  const EncodedRows& rows_;
  size_t columns_;
  ThreadPool& pool_;
  GrowingArray<uint64_t> values_;  // as value_place() says
};

}  // namespace pgexact
