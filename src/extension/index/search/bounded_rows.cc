#include "extension/index/search/bounded_rows.h"

namespace pgexact::index {
namespace {

constexpr size_t slots_at_once = 4096;

}  // namespace

SlotBounds::SlotBounds(const Passes& passes, const QueryCursor& cursor)
    : passes_(passes), by_segment_(max_ranges) {
  const size_t size = passes.codec().query_size();
  for (size_t i = 0; i < passes.segments().size(); ++i) {
    by_segment_.at(passes.segments()[i].number) =
        passes.codec().begin_enclosure(std::span(cursor.query).subspan(i * size, size));
  }
}

std::span<const Interval> SlotBounds::distances_of(const Segment& segment,
                                                   const StoredRows& stored) {
  if (Enclosure* enclosure = by_segment_[segment.number].get())
    return enclosure->distances(stored.rows, stored.upcoming);
  unknown_.assign(stored.rows.count, Interval::not_null());
  return unknown_;
}

Interval SlotBounds::distance_of(size_t slot) {
  Interval found = Interval::not_null();
  if (std::optional<Segment> segment = passes_.index().segment_of(slot)) {
    segment->slots = {slot, 1};
    passes_.index().read(
        *segment, [&](const StoredRows& stored) { found = distances_of(*segment, stored)[0]; });
  }
  return found;
}

BoundedRows::BoundedRows(const Passes& passes, const QueryCursor& cursor)
    : index_(passes.index()),
      bounds_(passes, cursor),
      unread_(index_.segments()),
      sieve_(cursor.sieve),
      zeros_(index_, Uncoded::zero_vector),
      nulls_(index_, Uncoded::null) {
  if (sieve_) sifted_.emplace(index_, unread_, sieve_->sieve(), SlotMask{});
  std::ranges::reverse(unread_);
}

std::span<const BoundedRow> BoundedRows::next() {
  rows_.clear();
  while (rows_.empty() && !unread_.empty()) {
    Segment stretch = unread_.back();
    stretch.slots.count = std::min(stretch.slots.count, slots_at_once);
    read(stretch);
    Range& rest = unread_.back().slots;
    rest = {stretch.slots.end(), rest.count - stretch.slots.count};
    if (rest.count == 0) unread_.pop_back();
  }
  if (rows_.empty()) read(zeros_, Interval::of(NAN));
  if (rows_.empty()) read(nulls_, Interval::null());
  return rows_;
}

void BoundedRows::read(const Segment& stretch) {
  const SlotMask mask = sifted_ ? sifted_->mask() : SlotMask{};
  const auto add = [&](const StoredRows& stored) {
    if (sifted_) sifted_->drop_unlisted(stored);
    if (mask.count_kept({stored.first_slot, stored.rows.count}) == 0) return;
    const std::span<const Interval> distances = bounds_.distances_of(stretch, stored);
    for (size_t i = 0; i < distances.size(); ++i) {
      if (stored.tids[i].used() && !mask.leaves_out(stored.first_slot + i))
        rows_.push_back({heap_tid(stored.tids[i], stored.block), distances[i]});
    }
  };
  index_.read(stretch, add, mask);
}

void BoundedRows::read(UncodedRows& uncoded, const Interval& distance) {
  while (rows_.size() < slots_at_once) {
    const std::optional<ItemPointerData> tid = uncoded.next();
    if (!tid) return;
    rows_.push_back({*tid, distance});
  }
}

}  // namespace pgexact::index
