#include "extension/executor/filtered_rows.h"

#include <algorithm>

#include "extension/pg/tids.h"

namespace pgexact::node {

void fetch_again(ScanState& node, ItemPointerData tid) {
  TupleTableSlot* slot = node.ss_ScanTupleSlot;
  if (!TTS_EMPTY(slot) && number_of(slot->tts_tid) == number_of(tid)) return;
  pg([&] {
    if (!table_tuple_fetch_row_version(node.ss_currentRelation, &tid, node.ps.state->es_snapshot,
                                       slot)) {
      compat::check_snapshot_age(
          node.ps.state->es_snapshot, node.ss_currentRelation,
          ReadBuffer(node.ss_currentRelation, ItemPointerGetBlockNumber(&tid)));
      elog(ERROR, "could not fetch a row that an exact scan had seen");
    }
  });
}

FilteredRows::FilteredRows(CustomScanState& node, RowChecks& checks)
    : node_(node.ss),
      checks_(checks),
      probe_(node.custom_ps != NIL ? as<ScanState>(linitial(node.custom_ps)) : nullptr) {}

void FilteredRows::probe() {
  if (probe_ != nullptr) {
    const InContext lasting(node_.ps.state->es_query_cxt);  // the probe's first run allocates
    probed_all_ = pg([&] {
      const TupleTableSlot* slot = ExecProcNode(&probe_->ps);
      return TupIsNull(slot);
    });
  } else {
    if (scan_ == nullptr) begin_scan();
    probed_all_ = !scan_row();
  }
  if (probed_all_) return;
  ++rows_probed_;
  TupleTableSlot* row = (probe_ != nullptr ? *probe_ : node_).ss_ScanTupleSlot;
  if (checks_.passes_filters(row)) found_.push_back(row->tts_tid);
}

void FilteredRows::begin(std::vector<ItemPointerData> skipped) {
  close();
  skipped_ = std::move(skipped);
  std::ranges::sort(skipped_, {}, number_of);
  next_found_ = 0;
  if (probed_all_) {
    std::ranges::sort(found_, {}, number_of);
  } else {
    begin_scan();
  }
}

bool FilteredRows::next() {
  TupleTableSlot* slot = node_.ss_ScanTupleSlot;
  do {
    if (probed_all_) {
      if (next_found_ == found_.size()) return false;
      check_interrupts();
      fetch_again(node_, found_[next_found_++]);
    } else if (!scan_row()) {
      return false;
    }
  } while (is_skipped(slot->tts_tid) || !checks_.passes_filters(slot));
  return true;
}

void FilteredRows::begin_scan() {
  scan_ = pg([&] {
    return table_beginscan(node_.ss_currentRelation, node_.ps.state->es_snapshot, 0, nullptr);
  });
}

bool FilteredRows::scan_row() {
  check_interrupts();
  if (scan_ != nullptr && pg([&] {
        return table_scan_getnextslot(scan_, ForwardScanDirection, node_.ss_ScanTupleSlot);
      })) {
    return true;
  }
  close();
  return false;
}

void FilteredRows::close() {
  if (scan_ == nullptr) return;
  pg([&] {
    ExecClearTuple(node_.ss_ScanTupleSlot);  // it points into the scan
    table_endscan(std::exchange(scan_, nullptr));
  });
}

bool FilteredRows::is_skipped(const ItemPointerData& tid) const {
  return std::ranges::binary_search(skipped_, number_of(tid), {}, number_of);
}

}  // namespace pgexact::node
