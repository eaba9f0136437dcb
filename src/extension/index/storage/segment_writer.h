// What RowWriter and BulkBuilder share: it locks the metapage, and starts a segment when the
// dimensions change or the rows have drifted.
#pragma once

#include <optional>

#include "codec/drift_watch.h"
#include "extension/index/storage/column.h"
#include "extension/index/storage/edit.h"

namespace pgexact::index {

// A dead row, which only old snapshots can see, may have other dimensions than the live ones.
enum class Liveness { alive, dead };

// Starts an empty fork. An unlogged index starts again from its init fork after a crash.
void write_metapage(Relation index, ForkNumber fork);

inline const format::Meta& meta_in(const Locked& metapage) {
  return metapage.page().meta_body().meta;
}

// Whether a row's bounds would be nearly as tight around the centre as around the best one.
bool suits(const Codec& codec, const Vector& row, const Centre& centre, const Centre& best);

// It names one point for good, since a segment's centre never changes.
struct CentreId {
  uint64_t build_id;
  size_t segment;
  bool operator==(const CentreId&) const = default;
};

class SegmentWriter {
 public:
  // In a parallel build, `filling` is shared by each process that has claimed pages and not yet
  // filled them.
  SegmentWriter(Relation index, Relation table, LWLock* filling)
      : index_(index), table_(table), filling_(filling) {}

  // For a later statement, which has opened them anew.
  void reopen(Relation index, Relation table) {
    index_ = index;
    table_ = table;
  }
  Relation index() const { return index_; }

  // Returns the metapage, with room in the index for the longest row.
  Locked lock();
  Locked lock_unchecked();
  // As lock(), with a last segment of the vectors' dimensions.
  Locked lock_for(const Rows& vectors, Liveness liveness);
  // Whether other writers have lately kept this one waiting.
  bool is_crowded() const { return calm_turns_ < 256; }

  // Must come after a look at the metapage, before any of the code pages that it names is read.
  void wait_for_claimed_pages() const;
  // Starts a segment if a review is due, and finds a better centre.
  void review_centre(const Locked& metapage, const Vector& next);
  // The same, if the rows that drift() has been shown call for it. True if it did.
  bool follow_drift(const Locked& metapage, const Vector& next);
  // Adds a filter page, if the next code page starts a run.
  void open_run(const Locked& metapage);

  // Each of these is valid until it is called for another.
  const Codec& codec_for(size_t dims);
  const Centre& centre_of(const format::Meta& meta, size_t segment);
  // Encodes a row around the latest of those centres, if there is one for its codec. That needs no
  // lock, but the index may no longer have the centre.
  std::optional<CentreId> encode_early(const Rows& vectors, RowSpace out);
  // For rows under the latest centre.
  DriftWatch& drift() { return drift_; }

 private:
  void open_segment(const Locked& metapage, size_t dims, const Centre& centre);

  Relation index_;
  Relation table_;
  LWLock* filling_;
  std::unique_ptr<const Codec> codec_;
  Centre centre_;
  std::optional<CentreId> held_;
  DriftWatch drift_;
  size_t calm_turns_ = SIZE_MAX / 2;  // since the last wait for the metapage
};

}  // namespace pgexact::index
