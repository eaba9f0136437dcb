// A connection's right to update a resident index, for that connection's thread alone.
//
// Dropping it unfinished leaves the index at its old change count, or evicts it if it had none.
#pragma once

#include "worker/index_placer.h"

namespace pgexact {

class IndexLease {
 public:
  // The index must have answered Access::leased. The placer must outlive the lease.
  IndexLease(IndexPlacer& placer, std::shared_ptr<ResidentIndex> index) noexcept
      : placer_(placer), index_(std::move(index)) {}
  IndexLease(IndexLease&&) noexcept = default;
  IndexLease& operator=(IndexLease&&) = delete;
  ~IndexLease();

  ipc::RowArea rows_in(ipc::Cursor area) const { return index_->rows_in(area); }
  // False, and the index is evicted, if there is no room for that many slots.
  bool reserve(size_t slots, ipc::WhenFull when_full);
  // The slots must be reserved. Each has its filter columns' values, and then its TID's.
  void write(std::span<const uint32_t> slots, const EncodedRows& rows,
             std::span<const uint64_t> values) {
    index_->write(slots, rows, values);
  }
  // Declares that the index has every change up to this count, and so many rows.
  void finish(uint64_t change, uint64_t rows) { index_->finish_update(change, rows); }

 private:
  IndexPlacer& placer_;
  std::shared_ptr<ResidentIndex> index_;  // null once moved from
};

}  // namespace pgexact
