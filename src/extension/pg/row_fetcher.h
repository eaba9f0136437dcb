// Fetches a table's rows by the TIDs of an index, in no order.
//
// Each fetch is a chain of cache misses: the buffer, the line pointer, the tuple. Told of a group
// in advance, this takes each link for all of them at once.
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

// Call close() at the end; after an error, the abort does.
class RowFetcher {
 public:
  explicit RowFetcher(Relation table);

  // Empty if the table had no such block when first asked, and so no row there that the scan can
  // see.
  std::optional<ItemPointerData> if_in_table(ItemPointerData tid) const;

  void prefetch(std::span<const std::optional<ItemPointerData>> tids) const;
  // Leaves the slot empty if the snapshot sees no row there.
  bool fetch(ItemPointerData tid, Snapshot snapshot, TupleTableSlot* slot);
  void close();

 private:
  BufferGuesses guesses_;
  IndexFetchTableData* fetch_;
  bool is_heap_;
  mutable std::optional<BlockNumber> blocks_;
};

}  // namespace pgexact
