// Rows with both bounds on their distance from a query, computed in the backend from the index's
// pages. The constructor's references must outlive these.
#pragma once

#include "extension/index/search/passes.h"
#include "extension/index/search/sifted_slots.h"

namespace pgexact::index {

// For any slot that is asked for.
class SlotBounds {
 public:
  SlotBounds(const Passes& passes, const QueryCursor& cursor);

  Interval distance_of(size_t slot);
  // Valid until the next call. The segment need not have the query's dimensions.
  std::span<const Interval> distances_of(const Segment& segment, const StoredRows& stored);

 private:
  const Passes& passes_;
  std::vector<std::unique_ptr<Enclosure>> by_segment_;  // null for other dimensions
  std::vector<Interval> unknown_;
};

struct BoundedRow {
  ItemPointerData tid;
  Interval distance;
};

// For every row that the cursor's sieve keeps, in the order of their slots, and then for every row
// that has none.
class BoundedRows {
 public:
  BoundedRows(const Passes& passes, const QueryCursor& cursor);

  // Some more of them, valid until the next call; none at the end.
  std::span<const BoundedRow> next();

 private:
  void read(const Segment& stretch);
  void read(UncodedRows& uncoded, const Interval& distance);

  const IndexReader& index_;
  SlotBounds bounds_;
  std::vector<Segment> unread_;  // the next one last
  std::shared_ptr<const SieveMaker> sieve_;
  std::optional<SiftedSlots> sifted_;
  UncodedRows zeros_;
  UncodedRows nulls_;
  std::vector<BoundedRow> rows_;
};

}  // namespace pgexact::index
