#include "extension/pg/row_fetcher.h"

extern "C" {
#include <access/heapam.h>
}

namespace pgexact {
namespace {

size_t line_pointer_place(const ItemPointerData& tid) {
  return (SizeOfPageHeaderData + (tid.ip_posid - 1) * sizeof(ItemIdData)) % BLCKSZ;
}

}  // namespace

RowFetcher::RowFetcher(Relation table)
    : guesses_(table),
      fetch_(pg([&] { return table_index_fetch_begin(table); })),
      is_heap_(table->rd_tableam == GetHeapamTableAmRoutine()) {}

std::optional<ItemPointerData> RowFetcher::if_in_table(ItemPointerData tid) const {
  if (!blocks_) blocks_ = pg([&] { return RelationGetNumberOfBlocks(fetch_->rel); });
  if (ItemPointerGetBlockNumber(&tid) >= *blocks_) return {};
  return tid;
}

void RowFetcher::prefetch(std::span<const std::optional<ItemPointerData>> tids) const {
  if (!is_heap_) return;
  for (const auto& tid : tids) {
    if (tid) guesses_.prefetch(BlockIdGetBlockNumber(&tid->ip_blkid), line_pointer_place(*tid));
  }
  for (const auto& tid : tids) {
    const char* page = tid ? guesses_.likely_page(BlockIdGetBlockNumber(&tid->ip_blkid)) : nullptr;
    if (page == nullptr) continue;
    // Read with no lock, and so trusted for nothing but a hint.
    ItemIdData pointer;
    std::memcpy(&pointer, page + line_pointer_place(*tid), sizeof pointer);
    __builtin_prefetch(page + pointer.lp_off);
    __builtin_prefetch(page + pointer.lp_off + 56);
  }
}

bool RowFetcher::fetch(ItemPointerData tid, Snapshot snapshot, TupleTableSlot* slot) {
  return pg([&] {
    const BlockNumber block = ItemPointerGetBlockNumber(&tid);
    // The heap keeps the buffer of its last fetch, and looks up no block that it finds there.
    auto* heap = reinterpret_cast<IndexFetchHeapData*>(fetch_);
    if (is_heap_ && !BufferGuesses::lookup_is_due()) {
      table_index_fetch_reset(fetch_);
      heap->xs_cbuf = guesses_.pin(block);
    }
    bool chain_goes_on = false;
    const bool found =
        table_index_fetch_tuple(fetch_, &tid, snapshot, slot, &chain_goes_on, nullptr);
    if (is_heap_) guesses_.remember(block, heap->xs_cbuf);
    if (is_heap_ && !found) compat::check_snapshot_age(snapshot, fetch_->rel, heap->xs_cbuf);
    if (!found) ExecClearTuple(slot);
    return found;
  });
}

bool RowFetcher::fetch_nearby(ItemPointerData tid, Snapshot snapshot, TupleTableSlot* slot) {
  const Buffer last =
      is_heap_ ? reinterpret_cast<IndexFetchHeapData*>(fetch_)->xs_cbuf : InvalidBuffer;
  if (last == InvalidBuffer || compat::snapshots_expire() ||
      BufferGetBlockNumber(last) != ItemPointerGetBlockNumber(&tid))
    return fetch(tid, snapshot, slot);
  bool chain_goes_on = false;
  return pg([&] {
    return table_index_fetch_tuple(fetch_, &tid, snapshot, slot, &chain_goes_on, nullptr);
  });
}

void RowFetcher::close() {
  pg([&] { table_index_fetch_end(fetch_); });
}

}  // namespace pgexact
