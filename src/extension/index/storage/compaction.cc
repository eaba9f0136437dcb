#include "extension/index/storage/compaction.h"

#include "extension/index/storage/segment_writer.h"
#include "util/stopwatch.h"

extern "C" {
#include <catalog/storage.h>
#include <storage/lmgr.h>
}

namespace pgexact::index {
namespace {

// Less is not worth the lock, nor a resident index's reload.
constexpr size_t least_pages_saved = 16;

// The index's exclusive lock, held in short turns. After an error, the abort releases it.
class Turns {
 public:
  explicit Turns(Relation index) : index_(index) {}

  // False if the index stays in use for a second.
  bool begin() {
    for (int tries = 0; tries < 100; ++tries) {
      if (tries > 0 || held_) pause();
      if (!pg([&] { return ConditionalLockRelation(index_, AccessExclusiveLock); })) continue;
      held_.emplace();
      return true;
    }
    return false;
  }
  bool should_end() const {
    check_interrupts();
    return held_->seconds() > 0.02 &&
           pg([&] { return LockHasWaitersRelation(index_, AccessExclusiveLock); });
  }
  void end() const {
    pg([&] { UnlockRelation(index_, AccessExclusiveLock); });
  }

 private:
  static void pause() {
    pg_usleep(10'000);
    check_interrupts();
  }

  Relation index_;
  std::optional<Stopwatch> held_;  // since the latest turn began
};

// Pages are named by their place in the last segment.
class Compaction {
 public:
  Compaction(Relation index, const format::Meta& meta)
      : index_(index),
        meta_(meta),
        segment_(meta.segment_count - 1),
        layout_(meta.layout(meta.dims())),
        codec_(make_codec(meta.codec(meta.dims()))),
        source_(meta.code_pages(segment_)) {}

  void run() {
    const size_t saved = source_ - pages_needed();
    if (saved < std::max(least_pages_saved, source_ / 4)) return;
    Turns turns(index_);
    for (bool more = rows_can_move(); more && turns.begin(); turns.end()) {
      while (more && !turns.should_end()) more = move_some();
    }
    if (!turns.begin()) return;
    cut(turns);
    turns.end();
  }

 private:
  // A move must fit one WAL record, or a crash could leave the row in both places.
  bool rows_can_move() const { return layout_.pages == 1 && !codec_->spec().spans_slots(); }
  uint32_t block_at(size_t page) const { return block_of(meta_, {segment_, page}); }

  // Empty for a list page, which stays where it is.
  std::optional<size_t> slots_in_use(size_t page) const {
    const Locked locked(index_, block_at(page), BUFFER_LOCK_SHARE);
    std::optional<size_t> used;
    if (locked.page().tag().kind != format::Kind::list) {
      const format::Page::Codes codes = locked.page().codes(layout_);
      used = 0;
      for (size_t i = 0; i < layout_.rows; ++i) *used += codes.is_free(i, *codec_) ? 0 : 1;
    }
    locked.release();
    return used;
  }

  // An estimate, since writers go on meanwhile.
  size_t pages_needed() const {
    if (rows_can_move() && meta_.rows > meta_.slots() / 4 * 3) return source_;
    size_t fixed = 0;
    size_t slots = 0;
    for (size_t page = source_; page-- > 0;) {
      check_interrupts();
      const std::optional<size_t> used = slots_in_use(page);
      if (!rows_can_move() && used != 0U) return page + 1;
      if (!used) fixed = std::max(fixed, page + 1);
      slots += used.value_or(layout_.rows);
    }
    return std::max(fixed, divide_up(slots, layout_.rows));
  }

  // Takes one step, and returns false if none is left.
  bool move_some() {
    if (target_ + 1 >= source_) return false;
    const std::optional<size_t> waiting = slots_in_use(source_ - 1);
    if (!waiting) return false;
    if (*waiting == 0) {
      --source_;
    } else if (slots_in_use(target_).value_or(layout_.rows) == layout_.rows) {
      ++target_;
    } else {
      move_rows(source_ - 1, target_);
    }
    return true;
  }

  void move_rows(size_t from_page, size_t to_page) const {
    const Locked metapage(index_, format::meta_block, BUFFER_LOCK_EXCLUSIVE);
    const Locked source(index_, block_at(from_page), BUFFER_LOCK_EXCLUSIVE);
    const Locked target(index_, block_at(to_page), BUFFER_LOCK_EXCLUSIVE);
    Edit edit(index_);
    const format::Page::Codes from = edit.change(source).codes(layout_);
    const format::Page::Codes to = edit.change(target).codes(layout_);
    std::vector<Move> moves;
    for (size_t i = 0, j = 0; i < layout_.rows && j < layout_.rows;) {
      if (from.is_free(i, *codec_)) {
        ++i;
      } else if (!to.is_free(j, *codec_)) {
        ++j;
      } else {
        to.rows.from(j).store(from.rows.from(i).rows(1));
        to.tids[j] = std::exchange(from.tids[i], {});
        codec_->mark_free(from.rows.from(i), 1);
        moves.push_back({i++, j++});
      }
    }
    format::MetaBody& body = edit.change(metapage).meta_body();
    count_change(body, edit.change(source));
    count_change(body, edit.change(target));
    body.meta.open_code_page = block_at(to_page);
    if (meta_.filter_columns == 0) {
      edit.commit();
    } else {
      commit_with_values(edit, moves, filter_place(meta_, {segment_, from_page}),
                         filter_place(meta_, {segment_, to_page}));
    }
    target.release();
    source.release();
    metapage.release();
  }

  struct Move {
    size_t from;
    size_t to;
  };

  // The old values are cleared in a record of their own. Those that a crash leaves belong to free
  // slots, which no search returns.
  void commit_with_values(Edit& edit, std::span<const Move> moves, format::FilterPlace from,
                          format::FilterPlace to) const {
    const Locked source(index_, from.block, BUFFER_LOCK_EXCLUSIVE);
    const Locked target =
        to.block == from.block ? source : Locked(index_, to.block, BUFFER_LOCK_EXCLUSIVE);
    const auto each_value = [&](auto&& use) {
      for (size_t column = 0; column < meta_.filter_columns; ++column) {
        const size_t start = column * layout_.run_slots();
        for (const Move move : moves) use(start + from.row + move.from, start + to.row + move.to);
      }
    };
    const uint64_t* old_values = source.page().filter_values();
    uint64_t* new_values = edit.change(target).filter_values();
    each_value([&](size_t old_at, size_t new_at) { new_values[new_at] = old_values[old_at]; });
    edit.commit();
    Edit clearing(index_);
    uint64_t* cleared = clearing.change(source).filter_values();
    each_value([&](size_t old_at, size_t /*new_at*/) { cleared[old_at] = no_value; });
    clearing.commit();
    if (to.block != from.block) target.release();
    source.release();
  }

  // Writers may have added pages, rows or a segment between turns.
  void cut(const Turns& turns) {
    meta_ = read_meta(index_);
    if (meta_.segment_count != segment_ + 1) return;
    size_t pages = meta_.code_pages(segment_);
    while (pages > 0 && !turns.should_end() && slots_in_use(pages - 1) == 0U) --pages;
    if (pages + least_pages_saved > meta_.code_pages(segment_)) return;
    const uint32_t blocks = pages == 0 ? meta_.first_block(segment_)
                                       : block_at(pages - 1) + static_cast<uint32_t>(layout_.pages);
    const uint64_t build_id = new_build_id();
    const Locked metapage(index_, format::meta_block, BUFFER_LOCK_EXCLUSIVE);
    Edit edit(index_);
    format::Meta& meta = edit.change(metapage).meta_body().meta;
    meta.blocks = blocks;
    meta.open_code_page = pages == 0 ? 0 : block_at(pages - 1);
    meta.build_id = build_id;  // a resident index cannot shrink, so the worker starts another
    edit.commit();
    metapage.release();
    pg([&] { RelationTruncate(index_, blocks); });
  }

  Relation index_;
  format::Meta meta_;
  size_t segment_;
  format::Layout layout_;
  std::unique_ptr<const Codec> codec_;
  size_t source_;      // rows have left the pages from here on
  size_t target_ = 0;  // those before this are full
};

}  // namespace

void compact(Relation index) {
  const format::Meta meta = read_meta(index);
  if (meta.segment_count > 0) Compaction(index, meta).run();
}

}  // namespace pgexact::index
