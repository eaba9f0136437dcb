#include "extension/index/storage/dimensions.h"

#include "extension/index/storage/index_reader.h"
#include "extension/types/values.h"

extern "C" {
#include <access/tableam.h>
#include <utils/snapmgr.h>
}

namespace pgexact::index {
namespace {

// Whether any of these rows is live or being inserted. If none is, the list is left empty.
bool any_live(Relation table, std::vector<ItemPointerData>& tids) {
  for (; !tids.empty(); tids.pop_back()) {
    SnapshotData dirty{};
    InitDirtySnapshot(dirty);
    if (pg([&] { return table_index_fetch_tuple_check(table, &tids.back(), &dirty, nullptr); })) {
      return true;
    }
  }
  return false;
}

}  // namespace

void check_no_other_dimensions(Relation index, Relation table, const format::Meta& meta,
                               Shape shape) {
  const size_t dims = shape.dims;
  std::vector<ItemPointerData> tids;
  const IndexReader reader(index, meta);
  for (const Segment& segment : reader.segments()) {
    if (segment.dims == dims) continue;
    const size_t step = meta.layout(segment.dims).rows;
    for (size_t first = segment.slots.first; first < segment.slots.end(); first += step) {
      reader.read({segment.number, segment.dims, {first, step}}, [&](const StoredRows& stored) {
        for (const Tid& tid : std::span(stored.tids, stored.rows.count)) {
          if (tid.used()) tids.push_back(heap_tid(tid, stored.block));
        }
      });
      if (any_live(table, tids)) throw_dims_differ(segment.dims, dims, shape.element);
    }
  }
  // A list entry has no dimensions of its own, but a live one has those of the other live rows.
  const bool known = std::any_of(meta.segments.begin(), meta.segments.begin() + meta.segment_count,
                                 [&](const format::Segment& one) { return one.dims == dims; });
  for (uint32_t block = known ? 0 : meta.first_list; block != 0;) {
    block = read_list(index, block, format::Uncoded::zero_vector, tids);
    if (any_live(table, tids)) throw_dims_differ(meta.dims(), dims, shape.element);
  }
}

}  // namespace pgexact::index
