#include "extension/index/storage/segment_writer.h"

#include <algorithm>

#include "extension/index/storage/index_reader.h"

namespace pgexact::index {
namespace {

using format::Kind;
using format::Layout;
using format::Meta;

// A centre is reviewed each time its segment grows by half. New centres and new lengths may use
// only some of the segments; the rest are kept for lengths that come back.
constexpr uint64_t first_review = 32;
constexpr size_t most_drift_segments = format::max_segments * 3 / 4;
constexpr size_t review_samples = 63;

size_t last_segment_slots(const Meta& meta) {
  return meta.slots() - meta.segments[meta.segment_count - 1].first_slot;
}

// Each centre costs every search a little. So the more there are, the more rows the last must have
// served, and a table that is sorted by cluster does not get one for each.
size_t rows_per_centre(const Meta& meta) { return first_review / 2 << meta.segment_count / 2; }

bool may_add_centre(const Meta& meta) { return meta.segment_count < most_drift_segments; }

format::Meta empty_meta(const Columns& columns) {
  format::Meta meta{};
  meta.version = format::newest_version;
  meta.filter_columns = static_cast<uint32_t>(columns.value_count);
  meta.metric = columns.codec.metric;
  meta.kind = columns.codec.kind;
  meta.precision = columns.codec.precision;
  meta.blocks = 1;
  if (!pg_strong_random(&meta.build_id, sizeof meta.build_id))
    throw SqlError{ERRCODE_INTERNAL_ERROR, "could not generate a random number"};
  return meta;
}

}  // namespace

bool suits(const Codec& codec, const Vector& row, const Centre& centre, const Centre& best) {
  if (codec.spec().spans_slots()) return true;
  const EncodedBuffer encoded(codec.row_size(), 1);
  const auto coarseness = [&](const Centre& around) {
    codec.encode_rows(around, Rows::of(row), encoded.space());
    return codec.coarseness(encoded.rows());
  };
  return !(coarseness(centre) > 2 * coarseness(best));
}

void write_metapage(Relation index, ForkNumber fork) {
  const format::Meta meta = empty_meta(columns_of(index));
  if (pg([&] { return RelationGetNumberOfBlocksInFork(index, fork); }) != 0) {
    throw SqlError{ERRCODE_INTERNAL_ERROR, "index already contains data"};
  }
  const Locked locked(
      pg([&] { return ReadBufferExtended(index, fork, P_NEW, RBM_NORMAL, nullptr); }),
      format::meta_block, BUFFER_LOCK_EXCLUSIVE);
  clear_page(BufferGetPage(locked.buffer()));
  locked.page().initialise(format::Kind::meta);
  locked.page().meta_body().meta = meta;
  log_page(index, locked, fork);
  locked.release();
}

Locked SegmentWriter::lock_unchecked() {
  bool waited = false;
  const Locked metapage = Locked::metapage(index_, BUFFER_LOCK_EXCLUSIVE, &waited);
  calm_turns_ = waited ? 0 : calm_turns_ + 1;
  return metapage;
}

Locked SegmentWriter::lock() {
  const Columns columns = columns_of(index_);
  const Locked metapage = lock_unchecked();
  const Meta& meta = checked_meta(index_, metapage).meta;
  columns.check_values(meta.filter_columns);
  if (columns.codec != meta.codec(0))
    throw DamagedPage(format::meta_block, "It has another metric than the index.");
  const size_t slots = meta.slots() + format::max_tokens;
  if (slots + format::body_bytes + slot_group <= max_slots) return metapage;
  metapage.release();
  throw SqlError{ERRCODE_PROGRAM_LIMIT_EXCEEDED, "exact index is full", "", "Partition the table."};
}

void SegmentWriter::wait_for_claimed_pages() const {
  if (filling_ == nullptr) return;
  pg([&] {
    LWLockAcquire(filling_, LW_EXCLUSIVE);
    LWLockRelease(filling_);
  });
}

const Codec& SegmentWriter::codec_for(size_t dims) {
  CodecSpec spec = columns_of(index_).codec;
  spec.dims = static_cast<uint32_t>(dims);
  if (codec_ == nullptr || codec_->spec() != spec) {
    codec_ = make_codec(spec);
    held_.reset();
  }
  return *codec_;
}

// A length that comes back takes up its last centre.
void SegmentWriter::end_with_length_of(const Locked& metapage, const Vector& vector) {
  const Meta& meta = meta_in(metapage);
  const size_t dims = vector.shape.dims;
  if (meta.dims() == dims) return;
  const std::optional<size_t> earlier = meta.latest_segment_of(dims);
  if (meta.segment_count >= (earlier ? format::max_segments : most_drift_segments)) {
    metapage.release();
    throw SqlError{ERRCODE_PROGRAM_LIMIT_EXCEEDED, "exact index has vectors of too many lengths",
                   "", "REINDEX it, or make a partial index for each length that you search."};
  }
  const Codec& codec = codec_for(dims);
  open_segment(metapage, dims, earlier ? centre_of(meta, *earlier) : codec.first_centre(vector));
}

void SegmentWriter::open_run(const Locked& metapage) {
  const Meta& meta = meta_in(metapage);
  if (meta.filter_columns == 0 || meta.segment_count == 0) return;
  const size_t segment = meta.segment_count - 1;
  if (filter_place(meta, {segment, meta.code_pages(segment)}).block < meta.blocks) return;
  const Locked added = Locked::unused(index_, meta.blocks);
  Edit edit(index_);
  ++edit.change(metapage).meta_body().meta.blocks;
  edit.overwrite(added).initialise(Kind::filters);
  edit.commit();
  added.release();
}

void SegmentWriter::review_centre(const Locked& metapage, const Vector& next) {
  const Meta& meta = meta_in(metapage);
  if (meta.rows_added < meta.next_review || !may_add_centre(meta) ||
      last_segment_slots(meta) < rows_per_centre(meta)) {
    return;
  }
  wait_for_claimed_pages();
  const IndexReader reader(index_, meta);
  const Segment segment = reader.segment(meta.segment_count - 1);
  const Layout layout = meta.layout(segment.dims);
  const size_t pages = meta.code_pages(segment.number);
  // Samples the segment's latest third evenly, so as to see several clusters of a sorted table.
  const size_t recent = std::max(pages / 3, std::min(pages, review_samples));
  const size_t picks = std::min(recent, review_samples);
  const EncodedBuffer sample(layout.size, review_samples);
  size_t sampled = 0;
  for (size_t i = 0; i < picks; ++i) {
    const Range slots{segment.slots.first + (pages - 1 - i * recent / picks) * layout.rows,
                      std::min(layout.rows, review_samples / picks)};
    reader.read({segment.number, segment.dims, slots}, [&](const StoredRows& stored) {
      sample.space().from(std::exchange(sampled, sampled + slots.count)).store(stored.rows);
    });
  }
  const std::optional<Centre> better =
      codec_->better_centre(centre_of(meta, segment.number), sample.space().rows(sampled), next);
  if (better) return open_segment(metapage, segment.dims, *better);
  Edit edit(index_);
  edit.change(metapage).meta_body().meta.next_review =
      meta.rows_added + std::max(first_review, uint64_t{segment.slots.count} / 2);
  edit.commit();
}

bool SegmentWriter::follow_drift(const Locked& metapage, const Vector& next) {
  const Meta& meta = meta_in(metapage);
  if (drift_.run() < DriftWatch::sample_rows || !held_ || held_->build_id != meta.build_id ||
      !may_add_centre(meta) ||
      std::max(drift_.run(), last_segment_slots(meta)) < rows_per_centre(meta)) {
    return false;
  }
  const std::optional<Centre> better =
      codec_->better_centre(centre_, drift_.rows(codec_->row_size()), next);
  drift_.clear();
  if (!better) return false;
  // Another writer may have followed the same rows a moment ago.
  const size_t last = meta.segment_count - 1;
  if (held_->segment == last || !suits(*codec_, next, centre_of(meta, last), *better))
    open_segment(metapage, meta.dims(), *better);
  return true;
}

// The centre is written past the blocks in use, and the metapage last, so a crash in between leaves
// the index unchanged.
void SegmentWriter::open_segment(const Locked& metapage, size_t dims, const Centre& centre) {
  const uint32_t first_block = meta_in(metapage).blocks;
  uint32_t block = first_block;
  for (size_t done = 0; done < centre.point.size(); ++block) {
    const Locked locked = Locked::unused(index_, block);
    Edit edit(index_);
    const format::Page page = edit.overwrite(locked);
    page.initialise(Kind::centre);
    const size_t count = std::min(page.centre().size(), centre.point.size() - done);
    std::copy_n(&centre.point[done], count, page.centre().begin());
    done += count;
    edit.commit();
    locked.release();
  }
  Edit edit(index_);
  Meta& meta = edit.change(metapage).meta_body().meta;
  const format::Segment segment{first_block, static_cast<uint32_t>(dims),
                                static_cast<uint32_t>(round_up(meta.slots(), slot_group))};
  meta.segments[meta.segment_count++] = segment;
  meta.blocks = block;
  meta.next_review = meta.rows_added + first_review;
  edit.commit();
}

std::optional<CentreId> SegmentWriter::encode_early(const Rows& vectors, RowSpace out) {
  const Codec& codec = codec_for(vectors.shape.dims);
  if (held_) codec.encode_rows(centre_, vectors, out);
  return held_;
}

const Centre& SegmentWriter::centre_of(const Meta& meta, size_t segment) {
  const CentreId id{meta.build_id, segment};
  if (held_ == id) return centre_;
  centre_ = IndexReader(index_, meta).centre(segment);
  held_ = id;
  drift_.clear();
  return centre_;
}

}  // namespace pgexact::index
