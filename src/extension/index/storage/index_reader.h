// Reads an index as of one look at its metapage, and hides the page format and its version.
//
// A reader made after a snapshot was taken sees every row that the snapshot does. Slots whose rows
// it cannot see may change at any time; docs/internals/index-locking.md says why that is safe.
// It holds no lock or pin between calls. Any method may throw DamagedPage.
#pragma once

#include <functional>
#include <set>

#include "extension/index/storage/damage.h"
#include "extension/pg/buffer_guesses.h"
#include "format/empty_zones.h"

namespace pgexact::index {

// Consecutive slots whose rows share a centre.
struct Segment {
  size_t number;
  size_t dims;
  Range slots;
};

// Consecutive slots of one code page.
struct StoredRows {
  uint32_t block;
  uint64_t change;  // the index's change count when the page last changed
  size_t first_slot;
  EncodedRows rows;
  const Tid* tids;
  const void* upcoming;  // the next page's codes, to prefetch
};

class Locked;

// Whether this backend can read and trust the index's pages.
bool is_readable(Relation index);

// Why a row has no slot.
using format::Uncoded;

class IndexReader {
 public:
  // It may run under the page's lock, so it must not wait or touch another page.
  using Visit = std::function<void(const StoredRows&)>;

  // Raises 0A000 for an unknown format version.
  explicit IndexReader(Relation index);
  // For a writer, which has the metapage locked.
  IndexReader(Relation index, const format::Meta& meta)
      : index_(index), meta_(meta), guesses_(index) {}

  // Empty in place of any error about the metapage's contents.
  static std::optional<IndexReader> if_sound(Relation index);
  // Also lists, as narrowed segments, the slots whose pages may have changed since that count.
  static IndexReader with_changes(Relation index, uint64_t since, std::vector<Segment>& changed);

  Relation relation() const { return index_; }
  uint32_t version() const { return meta_.version; }
  uint64_t build_id() const { return meta_.build_id; }
  uint64_t change() const { return meta_.change; }  // 0 until a row has a slot
  uint64_t rows() const { return meta_.rows; }      // that have slots
  size_t slots() const { return meta_.slots(); }
  size_t pages() const { return meta_.blocks; }
  size_t filter_columns() const { return meta_.filter_columns; }
  Metric metric() const { return meta_.metric; }
  // Of the last segment; 0 before the first.
  size_t dims() const { return meta_.dims(); }
  // The lengths of the vectors in segments(), each once.
  std::set<size_t> lengths() const;
  // In all of a row's vectors, roughly; or else as many floats as would take their room.
  size_t row_elements() const;
  CodecSpec codec(size_t dims) const { return meta_.codec(dims); }

  // What a search must read, in order: the segments without the long runs of slots that VACUUM has
  // emptied. So a segment may be missing, or come in several pieces.
  std::vector<Segment> segments() const;
  size_t segment_count() const { return meta_.segment_count; }
  Segment segment(size_t number) const;  // with all of its slots
  std::optional<Segment> segment_of(size_t slot) const;
  Centre centre(size_t segment) const;

  // Visits a segment's slots in order, with read-ahead; the caller may have narrowed its range. It
  // may skip a page whose slots the mask leaves out.
  void read(const Segment& segment, const Visit& visit, SlotMask mask = {}) const;
  // The same for the values of its filter columns, of which it must have some.
  void read_values(const Segment& segment,
                   const std::function<void(size_t first_slot, const SlotValues&)>& visit) const;

  // The row that the slot holds now. If VACUUM has freed the slot since the snapshot was taken, it
  // is empty or holds a row that is too new to be visible.
  std::optional<ItemPointerData> tid_at(size_t slot) const;
  // The slots of a sample, any first few of which are spread evenly over the index.
  size_t drawn_slot(size_t number) const { return drawn(number, slots()); }
  void prefetch_tid(size_t slot) const;

  // The share of its pages that a rebuild would free, by a sample. It holds no lock if it throws.
  double free_share() const;

  // Raises 72000 if VACUUM may have freed the slot of a row that an expired snapshot sees.
  void check_snapshot_age(Snapshot snapshot) const;

 private:
  friend class UncodedRows;

  IndexReader(Relation index, const format::MetaBody& body)
      : index_(index), meta_(body.meta), empty_zones_(body), guesses_(index) {}

  static size_t drawn(size_t number, size_t count) {
    constexpr uint32_t golden_ratio = 0x9e3779b9;
    return static_cast<uint32_t>((number + 1) * golden_ratio) * count >> 32;
  }
  static IndexReader current(Relation index);
  Locked lock(uint32_t block) const;
  void read_scattered(const Segment& segment, const Visit& visit, SlotMask mask) const;

  Relation index_;
  format::Meta meta_;
  format::EmptyZones empty_zones_;
  BufferGuesses guesses_;
};

// The rows that have no slot for one reason, in no order.
class UncodedRows {
 public:
  UncodedRows(const IndexReader& index, Uncoded reason);

  std::optional<ItemPointerData> next();
  bool has_ended() const { return block_ == 0 && from_page_.empty(); }

 private:
  Relation index_;
  Uncoded reason_;
  uint32_t block_;
  std::vector<ItemPointerData> from_page_;  // the next one last
};

// About how many pages an index of such rows has.
inline size_t pages_for(size_t rows, size_t dims) {
  return divide_up(
      rows,
      format::Layout(CodecSpec{CodecKind::int8, {}, {}, static_cast<uint32_t>(dims)}.row_size(), 0)
          .rows);
}

}  // namespace pgexact::index
