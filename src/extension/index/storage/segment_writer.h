// What RowWriter and BulkBuilder share: it locks the metapage, and starts a segment when the
// dimensions change or the rows have drifted.
#pragma once

#include <optional>

#include "codec/drift_watch.h"
#include "extension/index/storage/column.h"
#include "extension/index/storage/edit.h"

namespace pgexact::index {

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

// The blocks for a new code page, past those in use until claim() adds them to the metapage.
struct NewCodePage {
  NewCodePage(Relation index, const format::Meta& meta) : head(Locked::unused(index, meta.blocks)) {
    if (meta.layout(meta.dims()).pages > 1) tail = Locked::unused(index, meta.blocks + 1);
  }

  // Returns the overflow area, if there is one.
  std::byte* claim(Edit& edit, format::Meta& meta) const {
    meta.blocks += tail ? 2 : 1;
    if (!tail) return nullptr;
    const format::Page page = edit.overwrite(*tail);
    page.initialise(format::Kind::overflow);
    return page.overflow();
  }

  void release() const {
    head.release();
    if (tail) tail->release();
  }

  Locked head;
  std::optional<Locked> tail;
};

class SegmentWriter {
 public:
  // In a parallel build, `filling` is shared by each process that has claimed pages and not yet
  // filled them.
  SegmentWriter(Relation index, LWLock* filling) : index_(index), filling_(filling) {}

  // For a later statement, which has opened it anew.
  void reopen(Relation index) { index_ = index; }
  Relation index() const { return index_; }

  // Returns the metapage, with room in the index for the longest row.
  Locked lock();
  Locked lock_unchecked();
  // Starts a segment, unless the last one has this vector's length. At the limit on segments it
  // releases the metapage, and raises 54000.
  void end_with_length_of(const Locked& metapage, const Vector& vector);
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
  LWLock* filling_;
  std::unique_ptr<const Codec> codec_;
  Centre centre_;
  std::optional<CentreId> held_;
  DriftWatch drift_;
  size_t calm_turns_ = SIZE_MAX / 2;  // since the last wait for the metapage
};

}  // namespace pgexact::index
