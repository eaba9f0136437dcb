// The steps of a compaction. Each leaves a sound index if a crash follows it. All but the first
// need the index's exclusive lock, and a `meta` that was read under it.
#pragma once

#include "extension/index/storage/segment_writer.h"

namespace pgexact::index {

// Empty for a list page.
std::optional<size_t> slots_in_use(Relation index, const format::Meta& meta,
                                   format::CodePageId page, const Codec& codec);

// Moves as many rows as fit, between pages whose segments have the same centre.
void move_rows(Relation index, format::CodePageId from, format::CodePageId to, const Codec& codec);

// Makes a list page an empty code page. Its entries go to the empty code page `to`, which lies
// between it and the list page before it; or nowhere, if there are none. 0 stands for no block.
struct ListMove {
  uint32_t before;
  uint32_t from;
  uint32_t to;
};
void move_list_page(Relation index, ListMove move, const Codec& codec);

// Gives a segment another centre from a page on, where it has no rows. Past its first page, that
// makes a new segment. Returns false, having changed nothing, if there is no place for the centre.
bool change_centre(Relation index, const format::Meta& meta, format::CodePageId from,
                   const Centre& centre, const Codec& codec);

// Forgets the index's first segments, which have no rows. Their list pages stay in the list, and
// their other pages are not used again.
void drop_segments(Relation index, size_t count);

// Ends the index, and its file, before this page.
void cut_before(Relation index, format::CodePageId end);

}  // namespace pgexact::index
