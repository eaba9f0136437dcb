// Fetches a table's rows by the TIDs of an index, in no order.
//
// Each fetch is a chain of cache misses: the buffer, the line pointer, the tuple. prefetch()
// overlaps those of a group of rows. The last buffer stays pinned until close() or an abort.
//
// Measured gain: on 200,000 rows of 768 dimensions, a top 10 under a filter that keeps 1%
// takes 1.14 times as long with table_index_fetch_tuple() alone, and under one that keeps
// 0.1%, 1.43 times.
#pragma once

#include <optional>

#include "extension/pg/buffer_guesses.h"

extern "C" {
#include <access/tableam.h>
}

namespace pgexact {

class RowFetcher {
 public:
  explicit RowFetcher(Relation table);

  // Empty if the block lay past the table's end at the first call; the scan can see no row there.
  std::optional<ItemPointerData> if_in_table(ItemPointerData tid) const;

  void prefetch(std::span<const std::optional<ItemPointerData>> tids) const;
  // Leaves the slot empty if the snapshot sees no row there.
  bool fetch(ItemPointerData tid, Snapshot snapshot, TupleTableSlot* slot);
  // For a row that is likely to be in the last one's block. If it fails, the slot is undefined.
  bool fetch_nearby(ItemPointerData tid, Snapshot snapshot, TupleTableSlot* slot);
  void close();

 private:
  BufferGuesses guesses_;
  IndexFetchTableData* fetch_;
  bool is_heap_;
  mutable std::optional<BlockNumber> blocks_;
};

}  // namespace pgexact
