#include "extension/index/storage/compaction.h"

#include "extension/index/storage/index_reader.h"
#include "extension/index/storage/moves.h"
#include "util/stopwatch.h"

extern "C" {
#include <storage/lmgr.h>
}

namespace pgexact::index {
namespace {

using format::CodePageId;

// Less is not worth the lock, nor a resident index's reload.
constexpr size_t least_pages_saved = 16;

// The index's exclusive lock, held in short turns. After an error, the abort releases it.
class Turns {
 public:
  explicit Turns(Relation index) : index_(index) {}

  // Ends the turn under way, if there is one. False if the index then stays in use for a second.
  bool begin() {
    for (int tries = held_ ? 1 : 0; tries < 100 && !has_given_up_; ++tries) {
      end();
      if (tries > 0) pg_usleep(10'000);
      check_interrupts();
      if (!pg([&] { return ConditionalLockRelation(index_, AccessExclusiveLock); })) continue;
      held_.emplace();
      return true;
    }
    has_given_up_ = true;
    return false;
  }
  // False once the turn has kept others waiting long enough.
  bool lasts() const {
    check_interrupts();
    return held_ && (held_->seconds() < 0.02 ||
                     !pg([&] { return LockHasWaitersRelation(index_, AccessExclusiveLock); }));
  }
  void end() {
    if (held_) pg([&] { UnlockRelation(index_, AccessExclusiveLock); });
    held_.reset();
  }

 private:
  Relation index_;
  std::optional<Stopwatch> held_;  // since the turn began
  bool has_given_up_ = false;
};

// It works on the last segments that have the live rows' dimensions, and drops those before them
// once they are empty. Between its turns, writers may fill free slots, and add pages and segments.
class Compaction {
 public:
  Compaction(Relation index, const format::Meta& meta)
      : index_(index),
        meta_(meta),
        layout_(meta.layout(meta.dims())),
        codec_(make_codec(meta.codec(meta.dims()))),
        first_segment_(meta.segment_count - 1) {
    while (first_segment_ > 0 && meta.segments.at(first_segment_ - 1).dims == meta.dims())
      --first_segment_;
  }

  void run() {
    drop_other_dimensions();
    if (is_worthwhile()) shrink();
    turns_.end();
  }

 private:
  void shrink() {
    if (layout_.pages == 1) move_list_pages(false);
    for (size_t segment = first_segment_;
         rows_can_move() && has_turn() && segment < meta_.segment_count; ++segment) {
      fill(segment);
      while (pass_on_empty_end(segment)) fill(segment);
    }
    if (layout_.pages == 1) move_list_pages(true);
    cut();
  }

  // A writer can add rows to such a segment only after it has added one with those dimensions,
  // which has_turn() notices. The turn then ends, since what follows may read many pages.
  void drop_other_dimensions() {
    size_t count = 0;
    while (count < first_segment_ && meta_.segments.at(count).dims != meta_.dims() &&
           is_empty(count))
      ++count;
    if (count == 0 || !has_turn()) return;
    drop_segments(index_, count);
    first_segment_ -= count;
    meta_ = read_meta(index_);
    turns_.end();
  }

  bool is_empty(size_t segment) const {
    const auto codec = make_codec(meta_.codec(meta_.segments.at(segment).dims));
    for (size_t page = 0; page < meta_.code_pages(segment); ++page) {
      check_interrupts();
      if (slots_in_use(index_, meta_, {segment, page}, *codec).value_or(0) > 0) return false;
    }
    return true;
  }

  // A move must fit one WAL record, or a crash could leave the row in both places.
  bool rows_can_move() const { return layout_.pages == 1 && !codec_->spec().spans_slots(); }
  std::optional<size_t> used(CodePageId page) const {
    return slots_in_use(index_, meta_, page, *codec_);
  }
  Centre centre(size_t segment) const { return IndexReader(index_, meta_).centre(segment); }

  bool has_turn() {
    if (!turns_.lasts()) {
      if (!turns_.begin()) return false;
      meta_ = read_meta(index_);
    }
    return std::all_of(meta_.segments.begin() + first_segment_,
                       meta_.segments.begin() + meta_.segment_count,
                       [&](const format::Segment& one) { return one.dims == codec_->spec().dims; });
  }

  bool has_entries(uint32_t block, uint32_t& next) const {
    const Locked locked(index_, block, BUFFER_LOCK_SHARE);
    const bool found =
        std::ranges::any_of(locked.page().entries(), &Tid::used, &format::ListEntry::tid);
    next = locked.page().next_list_block();
    locked.release();
    return found;
  }

  // An estimate, since writers go on meanwhile.
  bool is_worthwhile() const {
    size_t pages = 0;
    for (size_t i = first_segment_; i < meta_.segment_count; ++i) pages += meta_.code_pages(i);
    const size_t least = std::max(least_pages_saved, pages / 4);
    if (rows_can_move()) {
      size_t needed = meta_.rows / layout_.rows;
      for (uint32_t block = meta_.first_list; block != 0 && needed + least <= pages;)
        needed += has_entries(block, block) ? 1 : 0;
      return needed + least <= pages;
    }
    size_t empty = 0;
    const size_t last = meta_.segment_count - 1;
    for (size_t page = meta_.code_pages(last); empty < least && page-- > 0;) {
      check_interrupts();
      const std::optional<size_t> slots = used({last, page});
      if (slots.value_or(layout_.pages - 1) > 0) break;
      empty += slots ? 1 : 0;
    }
    return empty == least;
  }

  // Fills a segment's free slots from the front, with the last rows that have its centre.
  void fill(size_t segment) {
    CodePageId target{segment, 0};
    for (size_t from = meta_.segment_count; from-- > segment;) {
      if (centre(from).point != centre(segment).point) continue;
      for (size_t end = meta_.code_pages(from); end > (from == segment ? target.index + 1 : 0);) {
        if (!has_turn() || target.index == meta_.code_pages(segment)) return;
        if (used({from, end - 1}).value_or(0) == 0) {
          --end;
        } else if (used(target).value_or(layout_.rows) == layout_.rows) {
          ++target.index;
        } else {
          move_rows(index_, {from, end - 1}, target, *codec_);
        }
      }
    }
  }

  // The page after a segment's last row, or as far back as the turn lets it look.
  size_t end_of_rows(size_t segment) const {
    size_t end = meta_.code_pages(segment);
    while (end > 0 && turns_.lasts() && used({segment, end - 1}).value_or(0) == 0) --end;
    return end;
  }

  // Rows cannot change their centre, since only the table has what it takes to encode them. So the
  // segment's empty end takes the centre of the next that has rows. True if that is all of it.
  bool pass_on_empty_end(size_t segment) {
    size_t next = segment + 1;
    while (has_turn() && next < meta_.segment_count && end_of_rows(next) == 0) ++next;
    if (!has_turn() || next == meta_.segment_count) return false;
    const Centre wanted = centre(next);
    if (wanted.point == centre(segment).point) return false;
    const size_t end = end_of_rows(segment);
    const size_t least = std::max<size_t>(least_pages_saved, meta_.blocks / 32);
    if (end > 0 && meta_.code_pages(segment) - end < least) return false;
    if (!change_centre(index_, meta_, {segment, end}, wanted, *codec_)) return false;
    meta_ = read_meta(index_);
    return end == 0;
  }

  // Drops the list pages that have no entries. It may also move the others up to the last rows.
  void move_list_pages(bool closes_up) {
    if (meta_.first_list == 0 || !has_turn()) return;
    uint32_t target = closes_up ? block_after_rows() : meta_.blocks;
    uint32_t before = 0;
    for (uint32_t block = meta_.first_list, next = 0; block != 0 && has_turn(); block = next) {
      const bool is_needed = has_entries(block, next);
      target = std::max(target, before);
      while (is_needed && target < block && !is_empty_code_page(target)) ++target;
      if (block < meta_.first_block(first_segment_) || (is_needed && target >= block)) {
        before = block;
        continue;
      }
      move_list_page(index_, {before, block, is_needed ? target : 0}, *codec_);
      if (is_needed) before = target;
    }
    meta_ = read_meta(index_);
  }

  bool is_empty_code_page(uint32_t block) const {
    CodePageId page{};
    return find_code_page(meta_, block, page) && used(page) == 0U;
  }

  uint32_t block_after_rows() const {
    CodePageId end{meta_.segment_count, 0};
    while (end.index == 0 && end.segment > first_segment_) end.index = end_of_rows(--end.segment);
    return block_of(meta_, end);
  }

  void cut() {
    if (!has_turn()) return;
    CodePageId end{meta_.segment_count - 1, meta_.code_pages(meta_.segment_count - 1)};
    while (turns_.lasts()) {
      if (end.index == 0 && end.segment > first_segment_) {
        end.index = meta_.code_pages(--end.segment);
      } else if (end.index > 0 && used({end.segment, end.index - 1}) == 0U) {
        --end.index;
      } else {
        break;
      }
    }
    if (block_of(meta_, end) + least_pages_saved <= meta_.blocks) cut_before(index_, end);
  }

  Relation index_;
  format::Meta meta_;  // as of this turn, but for what a move changes
  format::Layout layout_;
  std::unique_ptr<const Codec> codec_;
  size_t first_segment_;
  Turns turns_{index_};
};

}  // namespace

void compact(Relation index) {
  const format::Meta meta = read_meta(index);
  if (meta.segment_count > 0) Compaction(index, meta).run();
}

}  // namespace pgexact::index
