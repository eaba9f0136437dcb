// The rows that have slots, in the order of their bounds, as TIDs that are ready to fetch.
//
// It takes them from a query's batches, and makes another pass when one is spent, so their number
// has no limit. Each slot comes once. The constructor's references must outlive this.
#pragma once

#include <optional>

#include "extension/index/search/passes.h"
#include "extension/pg/row_fetcher.h"

namespace pgexact::index {

class Candidates {
 public:
  // The cursor has its first batch. `rows` is told which TIDs are coming.
  Candidates(const Passes& passes, QueryCursor cursor, const RowFetcher& rows,
             Placement& placement);

  // The distances of the rows that next() has yet to return. Empty if no row is left.
  std::optional<Interval> distances() const;
  // Of the slot that next() took last.
  size_t slot_taken() const { return slot_of(cursor_.found[taken_ - 1].candidate); }
  double bound_of_taken() const { return least_distance(cursor_.found[taken_ - 1].candidate); }
  const QueryCursor& cursor() const { return cursor_; }

  // Whether next() will make a pass.
  bool batch_is_spent() const { return taken_ == cursor_.found.size(); }

  // How many slots the last pass's sieve kept, if it had one.
  std::optional<uint64_t> kept() const { return cursor_.kept; }
  // For later passes. It must keep every row that the search may still return. The rest of the
  // batch is dropped, so that a pass comes next.
  void set_sieve(std::shared_ptr<const SieveMaker> sieve);

  // If the batch is spent, makes a pass and returns nothing. Otherwise takes a slot, and returns
  // its row if it has one. `expected` is a guess at how many more will be taken.
  std::optional<ItemPointerData> next(size_t expected);

  // Checks the TID that next() returned against the code page, if it was the worker's hint. A hint
  // is enough to reject a row, but not to accept one.
  bool confirm() const;

 private:
  static constexpr size_t tids_at_once = 16;

  double least_distance(Candidate candidate) const;
  void look_up_tids();
  std::span<const Found> prefetch(size_t first);
  std::span<const Found> group_at(size_t first);

  const Passes& passes_;
  QueryCursor cursor_;
  const RowFetcher& rows_;
  Placement& placement_;

  // Of the batch: taken_ ≤ looked_up_ ≤ sorted_.
  size_t taken_ = 0;
  size_t looked_up_ = 0;
  size_t sorted_ = 0;
  std::array<std::optional<ItemPointerData>, tids_at_once> tids_;
};

}  // namespace pgexact::index
