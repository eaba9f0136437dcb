#include "extension/index/storage/moves.h"

extern "C" {
#include <catalog/storage.h>
}

namespace pgexact::index {
namespace {

using format::Kind;
using format::Layout;
using format::Meta;

struct Move {
  size_t from;
  size_t to;
};

// The old values are cleared in a record of their own. Those that a crash leaves belong to free
// slots, which no search returns.
void commit_with_values(Relation index, const Meta& meta, Edit& edit, std::span<const Move> moves,
                        std::array<format::FilterPlace, 2> places) {
  const format::FilterPlace from = places[0];
  const format::FilterPlace to = places[1];
  const Locked source(index, from.block, BUFFER_LOCK_EXCLUSIVE);
  const Locked target =
      to.block == from.block ? source : Locked(index, to.block, BUFFER_LOCK_EXCLUSIVE);
  const auto each_value = [&](auto&& use) {
    for (size_t column = 0; column < meta.filter_columns; ++column) {
      const size_t start = column * meta.layout(meta.dims()).run_slots();
      for (const Move move : moves) use(start + from.row + move.from, start + to.row + move.to);
    }
  };
  const uint64_t* old_values = source.page().filter_values();
  uint64_t* new_values = edit.change(target).filter_values();
  each_value([&](size_t old_at, size_t new_at) { new_values[new_at] = old_values[old_at]; });
  edit.commit();
  Edit clearing(index);
  uint64_t* cleared = clearing.change(source).filter_values();
  each_value([&](size_t old_at, size_t /*new_at*/) { cleared[old_at] = no_value; });
  clearing.commit();
  if (to.block != from.block) target.release();
  source.release();
}

format::Page emptied(Edit& edit, const Locked& locked, Kind kind) {
  const format::Page page = edit.change(locked);
  std::fill_n(reinterpret_cast<std::byte*>(&page.tag() + 1), format::body_bytes, std::byte{});
  page.initialise(kind);
  return page;
}

// A resident index cannot shrink or renumber its slots, and writers remember a build's centres.
void start_new_build(Meta& meta, uint64_t id) {
  meta.build_id = id;
  meta.next_review = 0;
}

void renumber_slots(Meta& meta) {
  for (size_t i = 0; i < meta.segment_count; ++i)
    meta.segments.at(i).first_slot =
        i == 0 ? 0 : static_cast<uint32_t>(round_up(meta.end_slot(i - 1), slot_group));
}

void insert_segment(Meta& meta, size_t at, uint32_t centre_block) {
  for (size_t i = meta.segment_count++; i >= at; --i) meta.segments.at(i) = meta.segments.at(i - 1);
  meta.segments.at(at).centre_block = centre_block;
  renumber_slots(meta);
}

// The first of `count` empty code pages that can hold a centre. With filter columns, the last of
// them ends a run, so that the new segment starts with a filter page.
std::optional<uint32_t> place_for_centre(Relation index, const Meta& meta, format::CodePageId from,
                                         size_t count, const Codec& codec) {
  const size_t step = std::max<size_t>(1, meta.layout(meta.dims()).run_pages);
  for (size_t end = round_up(from.index + count, step); end < meta.code_pages(from.segment);
       end += step) {
    size_t first = end;
    while (first + count > end && slots_in_use(index, meta, {from.segment, first - 1}, codec))
      --first;
    if (first + count == end) return block_of(meta, {from.segment, first});
  }
  return {};
}

}  // namespace

std::optional<size_t> slots_in_use(Relation index, const Meta& meta, format::CodePageId page,
                                   const Codec& codec) {
  const Locked locked(index, block_of(meta, page), BUFFER_LOCK_SHARE);
  std::optional<size_t> used;
  if (locked.page().tag().kind != Kind::list) {
    const Layout layout = meta.layout(codec.spec().dims);
    const format::Page::Codes codes = locked.page().codes(layout);
    used = 0;
    for (size_t i = 0; i < layout.rows; ++i) *used += codes.is_free(i, codec) ? 0 : 1;
  }
  locked.release();
  return used;
}

void move_rows(Relation index, format::CodePageId from_page, format::CodePageId to_page,
               const Codec& codec) {
  const Locked metapage(index, format::meta_block, BUFFER_LOCK_EXCLUSIVE);
  const Meta& meta = meta_in(metapage);
  const Layout layout = meta.layout(meta.dims());
  const Locked source(index, block_of(meta, from_page), BUFFER_LOCK_EXCLUSIVE);
  const Locked target(index, block_of(meta, to_page), BUFFER_LOCK_EXCLUSIVE);
  Edit edit(index);
  const format::Page::Codes from = edit.change(source).codes(layout);
  const format::Page::Codes to = edit.change(target).codes(layout);
  std::vector<Move> moves;
  for (size_t i = 0, j = 0; i < layout.rows && j < layout.rows;) {
    if (from.is_free(i, codec)) {
      ++i;
    } else if (!to.is_free(j, codec)) {
      ++j;
    } else {
      to.rows.from(j).store(from.rows.from(i).rows(1));
      to.tids[j] = std::exchange(from.tids[i], {});
      codec.mark_free(from.rows.from(i), 1);
      moves.push_back({i++, j++});
    }
  }
  format::MetaBody& body = edit.change(metapage).meta_body();
  count_change(body, edit.change(source));
  count_change(body, edit.change(target));
  if (meta.filter_columns == 0) {
    edit.commit();
  } else {
    commit_with_values(index, meta, edit, moves,
                       {filter_place(meta, from_page), filter_place(meta, to_page)});
  }
  target.release();
  source.release();
  metapage.release();
}

void move_list_page(Relation index, ListMove move, const Codec& codec) {
  std::vector<Locked> locked;
  Edit edit(index);
  const auto lock = [&](uint32_t block) {
    return locked.emplace_back(index, block, BUFFER_LOCK_EXCLUSIVE);
  };
  format::MetaBody& body = edit.change(lock(format::meta_block)).meta_body();
  const Locked source = lock(move.from);
  const uint32_t next = source.page().next_list_block();
  if (move.to != 0) {
    const format::Page target = emptied(edit, lock(move.to), Kind::list);
    std::ranges::copy(source.page().entries(), target.entries().begin());
    target.tag().next = next;
  }
  (move.before == 0 ? body.meta.first_list : edit.change(lock(move.before)).tag().next) =
      move.to != 0 ? move.to : next;
  body.meta.open_list = body.meta.first_list;
  const format::Page vacated = emptied(edit, source, Kind::codes);
  const Layout layout = body.meta.layout(codec.spec().dims);
  codec.mark_free(vacated.codes(layout).rows, layout.rows);
  count_change(body, vacated);
  edit.commit();
  for (const Locked& page : locked) page.release();
}

// The centre goes into one WAL record, with the metapage if that gets a segment for it.
bool change_centre(Relation index, const Meta& meta, format::CodePageId from, const Centre& centre,
                   const Codec& codec) {
  const bool splits = from.index > 0;
  std::optional<uint32_t> block = meta.segments.at(from.segment).centre_block;
  const size_t pages = meta.first_block(from.segment) - *block;
  if (pages + (splits ? 1 : 0) > MAX_GENERIC_XLOG_PAGES) return false;
  if (splits)
    block = may_add_centre(meta) ? place_for_centre(index, meta, from, pages, codec) : std::nullopt;
  if (!block) return false;

  const uint64_t build_id = new_build_id();
  std::vector<Locked> locked{Locked(index, format::meta_block, BUFFER_LOCK_EXCLUSIVE)};
  Edit edit(index);
  Meta& changed = edit.change(locked[0]).meta_body().meta;
  start_new_build(changed, build_id);
  if (splits) {
    insert_segment(changed, from.segment + 1, *block);
  } else {
    edit.commit();
  }
  for (std::span<const double> rest = centre.point; !rest.empty(); ++*block) {
    const std::span<double> room =
        emptied(edit, locked.emplace_back(index, *block, BUFFER_LOCK_EXCLUSIVE), Kind::centre)
            .centre();
    const size_t count = std::min(room.size(), rest.size());
    std::ranges::copy(rest.first(count), room.begin());
    rest = rest.subspan(count);
  }
  edit.commit();
  for (const Locked& page : locked) page.release();
  return true;
}

void drop_segments(Relation index, size_t count) {
  const uint64_t build_id = new_build_id();
  const Locked metapage(index, format::meta_block, BUFFER_LOCK_EXCLUSIVE);
  Edit edit(index);
  Meta& meta = edit.change(metapage).meta_body().meta;
  std::shift_left(meta.segments.begin(), meta.segments.end(), static_cast<ptrdiff_t>(count));
  meta.segment_count -= static_cast<uint32_t>(count);
  renumber_slots(meta);
  start_new_build(meta, build_id);
  edit.commit();
  metapage.release();
}

void cut_before(Relation index, format::CodePageId end) {
  const uint64_t build_id = new_build_id();
  const Locked metapage(index, format::meta_block, BUFFER_LOCK_EXCLUSIVE);
  Edit edit(index);
  Meta& meta = edit.change(metapage).meta_body().meta;
  meta.open_code_page = end.index == 0 ? 0 : block_of(meta, {end.segment, end.index - 1});
  const uint32_t blocks =
      end.index == 0 ? meta.first_block(end.segment)
                     : meta.open_code_page + static_cast<uint32_t>(meta.layout(meta.dims()).pages);
  meta.blocks = blocks;
  meta.segment_count = static_cast<uint32_t>(end.segment + 1);
  start_new_build(meta, build_id);
  edit.commit();
  metapage.release();
  pg([&] { RelationTruncate(index, blocks); });
}

}  // namespace pgexact::index
