// The calibrations of one fit's short codes, one for each kind of search. Thread-safe.
#pragma once

#include <map>
#include <mutex>

#include "search/recall_calibration.h"

namespace pgexact {

class RecallControl {
 public:
  // Searches are of one kind if these agree within a factor of 4: the rows that they want, the rows
  // of their plans, and the share of those that their masks keep.
  using Kind = std::array<int, 3>;

  // Calls `use` with the kind's calibration, under the lock.
  template <class Use>
  auto with(const Kind& kind, const Use& use) {
    const std::lock_guard lock(mutex_);
    return use(calibrations_[kind]);
  }

  // Call when so many of all the rows have been put in new cells. Once those add up to a good part,
  // every calibration starts again.
  void note_new_cells(size_t rows, size_t all) {
    constexpr size_t rows_per_moved_row = 8;
    const std::lock_guard lock(mutex_);
    moved_rows_ += rows;
    if (moved_rows_ * rows_per_moved_row < all) return;
    moved_rows_ = 0;
    calibrations_.clear();
  }

 private:
  std::mutex mutex_;
  std::map<Kind, RecallCalibration> calibrations_;
  size_t moved_rows_ = 0;
};

}  // namespace pgexact
