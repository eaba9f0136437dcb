// Room for new rows in an index that has vectors of several lengths.
//
// Only the last segment can grow, and segments are few. So before the last one changes back to an
// earlier length, it gets empty pages in proportion to its length's rows, and later rows of that
// length go there. The caller holds no page's lock.
#pragma once

#include "extension/index/storage/segment_writer.h"

namespace pgexact::index {

// Adds them, a few at a time, until done or until the index has another number of segments.
void add_spare_pages(SegmentWriter& writer, size_t segment_count);

// Takes a block for vectors of this length from the free space map; InvalidBlockNumber if it finds
// none.
uint32_t take_free_block(Relation index, const format::Meta& meta, size_t dims);

}  // namespace pgexact::index
