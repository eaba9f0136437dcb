// What RowWriter and BulkBuilder share: it locks the metapage, and starts a segment when the
// dimensions change or the rows have drifted.
#pragma once

#include <optional>

#include "extension/index/storage/column.h"
#include "extension/index/storage/edit.h"

namespace pgexact::index {

// A dead row, which only old snapshots can see, may have other dimensions than the live ones.
enum class Liveness { alive, dead };

uint64_t new_build_id();
// Starts an empty fork. An unlogged index starts again from its init fork after a crash.
void write_metapage(Relation index, ForkNumber fork);

inline const format::Meta& meta_in(const Locked& metapage) {
  return metapage.page().meta_body().meta;
}

class SegmentWriter {
 public:
  // In a parallel build, `filling` is shared by each process that has claimed pages and not yet
  // filled them.
  SegmentWriter(Relation index, Relation table, LWLock* filling)
      : index_(index), table_(table), filling_(filling) {}

  // Returns the metapage, with room in the index for the longest row.
  Locked lock() const;
  // The same, with a last segment of the vectors' dimensions.
  Locked lock_for(const Rows& vectors, Liveness liveness);

  // Must come before any code page is read. The caller has the metapage locked.
  void wait_for_claimed_pages() const;
  // If a review is due, starts a segment with a better centre if there is one.
  void review_centre(const Locked& metapage, const Vector& next);
  // Adds a filter page, if the next code page starts a run.
  void open_run(const Locked& metapage);

  // Encodes a row for the segment that it will most likely join, and returns that segment. It is
  // called before the metapage is locked, so that other writers need not wait for it.
  std::optional<size_t> encode_early(const Rows& vectors, RowSpace out);
  // Each of these is valid until it is called for another.
  const Codec& codec_for(size_t dims);
  const Centre& centre_of(const format::Meta& meta, size_t segment);

 private:
  void open_segment(const Locked& metapage, size_t dims, const Centre& centre);

  Relation index_;
  Relation table_;
  LWLock* filling_;
  std::unique_ptr<const Codec> codec_;
  Centre centre_;
  std::optional<size_t> centre_segment_;
  size_t centre_dims_ = 0;
};

}  // namespace pgexact::index
