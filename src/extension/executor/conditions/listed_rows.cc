#include "extension/executor/conditions/listed_rows.h"

#include "extension/pg/tids.h"

namespace pgexact::node {
namespace {

// Takes a b-tree's TIDs as they come, in a third of the time of making a bitmap and reading it.
// Empty if they outgrow work_mem.
std::optional<ListedRows> read_btree(BitmapIndexScanState& state, Relation table) {
  const auto most = static_cast<size_t>(ListedRows::most());
  ListedRows found;
  IndexScanDesc scan = pg([&] {
    if (state.ss.ps.instrument != nullptr) InstrStartNode(state.ss.ps.instrument);
    return compat::begin_index_scan(table, state);
  });
  pg([&] { index_rescan(scan, state.biss_ScanKeys, state.biss_NumScanKeys, nullptr, 0); });
  size_t count = 0;
  while (count == found.tids.size() && count < most) {
    check_interrupts();
    found.tids.resize(std::min(2 * count + 256, count + 65'536));
    pg([&] {
      while (count < found.tids.size() && index_getnext_tid(scan, ForwardScanDirection) != nullptr)
        found.tids[count++] = scan->xs_heaptid;
    });
  }
  const bool is_whole = count < found.tids.size();
  found.tids.resize(count);
  found.count = static_cast<double>(count);
  pg([&] {
    index_endscan(scan);
    if (state.ss.ps.instrument != nullptr)
      InstrStopNode(state.ss.ps.instrument, is_whole ? found.count : 0);
  });
  return is_whole ? std::optional(std::move(found)) : std::nullopt;
}

}  // namespace

ListedRows ListedRows::in_bitmap(TIDBitmap* bitmap, double block_rows) {
  ListedRows found;
  const auto add = [&](BlockNumber block, OffsetNumber position) {
    found.tids.push_back(
        {{static_cast<uint16>(block >> 16), static_cast<uint16>(block)}, position});
  };
  pg([&] {
    compat::for_each_block(bitmap, [&](BlockNumber block, const OffsetNumber* positions, int size) {
      CHECK_FOR_INTERRUPTS();
      if (size < 0) add(block, 0);
      for (int i = 0; i < size; ++i) add(block, positions[i]);
      found.count += size < 0 ? block_rows : size;
    });
  });
  return found;
}

ListedRows ListedRows::found_by(PlanState* indexes, Relation table, double block_rows) {
  pg([&] { ExecReScan(indexes); });
  auto* single = as<BitmapIndexScanState>(indexes);
  if (IsA(indexes, BitmapIndexScanState) &&
      single->biss_RelationDesc->rd_rel->relam == BTREE_AM_OID) {
    if (std::optional<ListedRows> found = read_btree(*single, table)) return std::move(*found);
  }
  auto* bitmap = pg([&] { return as<TIDBitmap>(MultiExecProcNode(indexes)); });
  ListedRows found = in_bitmap(bitmap, block_rows);
  pg([&] { tbm_free(bitmap); });
  return found;
}

// An index has another TID for a heap-only tuple, somewhere in the same block.
void ListedRows::add(const TupleTableSlot& row, double block_rows) {
  const uint64_t block = number_of(row.tts_tid) - row.tts_tid.ip_posid;
  if (!tids.empty() && number_of(tids.back()) == block) return;
  const bool is_known =
      TTS_IS_BUFFERTUPLE(&row) && !HeapTupleIsHeapOnly(as<HeapTupleTableSlot>(&row)->tuple);
  for (; !is_known && !tids.empty() && number_of(tids.back()) - tids.back().ip_posid == block;
       --count)
    tids.pop_back();
  tids.push_back({row.tts_tid.ip_blkid, is_known ? row.tts_tid.ip_posid : OffsetNumber{0}});
  count += is_known ? 1 : block_rows;
}

void ListedRows::narrow_to(ListedRows other, double block_rows) {
  std::ranges::sort(other.tids, {}, number_of);
  const auto has = [&](uint64_t number) {
    return std::ranges::binary_search(other.tids, number, {}, number_of);
  };
  std::erase_if(tids, [&](const ItemPointerData& tid) {
    return tid.ip_posid != 0 && !has(number_of(tid)) && !has(number_of(tid) - tid.ip_posid);
  });
  count = 0;
  for (const ItemPointerData& tid : tids) count += tid.ip_posid == 0 ? block_rows : 1;
}

RowList ListedRows::as_row_list() const {
  uint64_t last = 0;
  OffsetNumber last_position = 0;
  for (const ItemPointerData& tid : tids) {
    last = std::max(last, number_of(tid));
    last_position = std::max(last_position, tid.ip_posid);
  }
  RowList rows(last >> 16, last_position);
  for (const ItemPointerData& tid : tids) rows.add(stored_tid(tid));
  return rows;
}

}  // namespace pgexact::node
