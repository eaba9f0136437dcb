// The table of a scan node, as its snapshot sees it. Each fetch leaves its row in the node's scan
// slot. Call close() at the end; after an error, the abort cleans up.
#pragma once

#include "extension/pg/row_fetcher.h"
#include "extension/pg/tids.h"

namespace pgexact::node {

class ScannedTable {
 public:
  explicit ScannedTable(ScanState& node) : node_(node), fetcher_(node.ss_currentRelation) {}

  Relation relation() const { return node_.ss_currentRelation; }
  Snapshot snapshot() const { return node_.ps.state->es_snapshot; }
  TupleTableSlot* row() const { return node_.ss_ScanTupleSlot; }
  const RowFetcher& fetcher() const { return fetcher_; }

  // These two take an index's TID, as in RowFetcher.
  bool fetch(ItemPointerData tid) { return fetcher_.fetch(tid, snapshot(), row()); }
  bool fetch_nearby(ItemPointerData tid) { return fetcher_.fetch_nearby(tid, snapshot(), row()); }

  // Takes the TID of a row version that the scan has seen before.
  void fetch_again(ItemPointerData tid) const {
    if (!TTS_EMPTY(row()) && number_of(row()->tts_tid) == number_of(tid)) return;
    pg([&] {
      if (table_tuple_fetch_row_version(relation(), &tid, snapshot(), row())) return;
      compat::check_snapshot_age(snapshot(), relation(),
                                 ReadBuffer(relation(), ItemPointerGetBlockNumber(&tid)));
      elog(ERROR, "could not fetch a row that an exact scan had seen");
    });
  }

  void close() { fetcher_.close(); }

 private:
  ScanState& node_;
  RowFetcher fetcher_;
};

}  // namespace pgexact::node
