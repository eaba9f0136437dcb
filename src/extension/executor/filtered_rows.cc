#include "extension/executor/filtered_rows.h"

#include <algorithm>

#include "extension/pg/tids.h"

extern "C" {
#include <access/htup_details.h>
}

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

void FilteredRows::begin(std::vector<ItemPointerData> skipped) {
  close();
  skipped_ = std::move(skipped);
  std::ranges::sort(skipped_, {}, number_of);
  next_skipped_ = next_listed_ = position_ = 0;
  if (source_ == Source::listed) return;
  table_scan_ = pg([&] {
    return table_beginscan(scan_.node.ss.ss_currentRelation, scan_.snapshot(), 0, nullptr);
  });
}

// Leaves the scan slot empty if the snapshot sees no row there.
bool FilteredRows::next_listed() {
  constexpr size_t at_once = 16;
  const std::span<const ItemPointerData> rest =
      std::span(scan_.restriction.listed()->tids).subspan(next_listed_);
  if (rest.empty()) return false;
  if (next_listed_ % at_once == 0 && position_ == 0) {
    std::array<std::optional<ItemPointerData>, at_once> tids;
    std::ranges::copy(rest.first(std::min(at_once, rest.size())), tids.begin());
    scan_.rows->prefetch(tids);
  }
  ItemPointerData tid = rest[0];
  const bool is_block = tid.ip_posid == 0;
  if (is_block) tid.ip_posid = ++position_;
  if (!is_block || position_ == MaxHeapTuplesPerPage) {
    ++next_listed_;
    position_ = 0;
  }
  TupleTableSlot* row = scan_.node.ss.ss_ScanTupleSlot;
  if (is_block && !scan_.rows->if_in_table(tid)) {
    pg([&] { ExecClearTuple(row); });
  } else {
    scan_.rows->fetch(tid, scan_.snapshot(), row);
  }
  return true;
}

// Rows mostly come in the list's order, so the search starts where the last one ended.
bool FilteredRows::is_skipped(ItemPointerData tid) {
  const auto is_before = [&](size_t i) { return number_of(skipped_[i]) < number_of(tid); };
  if (next_skipped_ > 0 && !is_before(next_skipped_ - 1)) {
    next_skipped_ = static_cast<size_t>(
        std::ranges::lower_bound(skipped_, number_of(tid), {}, number_of) - skipped_.begin());
  }
  while (next_skipped_ < skipped_.size() && is_before(next_skipped_)) ++next_skipped_;
  return next_skipped_ < skipped_.size() && number_of(skipped_[next_skipped_]) == number_of(tid);
}

// It may raise a PostgreSQL error.
bool FilteredRows::passes(TupleTableSlot* row) {
  CHECK_FOR_INTERRUPTS();
  return !TTS_EMPTY(row) && !is_skipped(row->tts_tid) && scan_.checks.filters_hold(row);
}

std::optional<bool> FilteredRows::advance(size_t most) {
  TupleTableSlot* row = scan_.node.ss.ss_ScanTupleSlot;
  if (source_ == Source::listed) {
    for (; most > 0; --most) {
      if (!next_listed()) return {};
      if (pg([&] { return passes(row); })) return true;
    }
    return false;
  }
  const std::optional<bool> found = pg([&]() -> std::optional<bool> {
    for (; most > 0; --most) {
      if (table_scan_ == nullptr || !table_scan_getnextslot(table_scan_, ForwardScanDirection, row))
        return {};
      if (passes(row)) return true;
    }
    return false;
  });
  if (!found) close();
  return found;
}

void FilteredRows::close() {
  if (table_scan_ == nullptr) return;
  pg([&] {
    ExecClearTuple(scan_.node.ss.ss_ScanTupleSlot);  // it points into the scan
    table_endscan(std::exchange(table_scan_, nullptr));
  });
}

}  // namespace pgexact::node
