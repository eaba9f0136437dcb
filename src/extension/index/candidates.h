// An index's coded rows, in the order of their lower bounds.
//
// They come in batches, each larger than the last and each computed afresh, in the worker or in the
// backend. So there is no limit on their number, and the worker may fail between any two.
#pragma once

#include <optional>

#include "extension/index/passes.h"
#include "extension/index/tids.h"

namespace pgexact::index {

class Candidates {
 public:
  // `search` may already have its first batch. `expected` is a guess at how many will be taken.
  Candidates(const Passes& passes, Searched search, size_t expected, Placement& placement);

  // No row that next() has yet to return is nearer; -∞ where it may be at NaN, too. Empty if there
  // is no such row.
  std::optional<double> bound() const;

  // Whether next() will make a pass.
  bool batch_is_spent() const { return taken_ == search_.candidates.size(); }

  // Moves on by a batch, which returns nothing, or by a slot, which returns its row if it has one.
  std::optional<ItemPointerData> next();

 private:
  static constexpr size_t tids_at_once = 16;

  void fetch_batch();
  void look_ahead();

  const Passes& passes_;
  Searched search_;
  size_t expected_;
  Placement& placement_;
  SlotTids reader_;
  std::vector<bool> seen_;  // by slot, from earlier batches

  // Of the batch: taken_ ≤ looked_up_ ≤ sorted_.
  size_t taken_ = 0;
  size_t looked_up_ = 0;
  size_t sorted_ = 0;
  std::array<std::optional<ItemPointerData>, tids_at_once> tids_;
};

}  // namespace pgexact::index
