#include "extension/index/am/ordered_scan.h"

#include "extension/index/storage/column.h"
#include "extension/index/storage/usage.h"

extern "C" {
#include <catalog/pg_operator.h>
}

namespace pgexact::index {

OrderedScan::OrderedScan(IndexScanDesc scan, IndexedValues& values)
    : snapshot_(scan->xs_snapshot), index_(scan->indexRelation), values_(values) {
  for (ScanKeyData key :
       std::span(scan->orderByData, static_cast<size_t>(scan->numberOfOrderBys))) {
    if ((key.sk_flags & SK_ISNULL) != 0) continue;
    key.sk_argument = pg([&] { return PointerGetDatum(PG_DETOAST_DATUM_COPY(key.sk_argument)); });
    keys_.push_back(key);
  }
  if (keys_.empty()) return;
  ranked_ = pg([&] {
    const auto count = static_cast<AttrNumber>(keys_.size() + 2);
    TupleDesc columns = CreateTemplateTupleDesc(count);
    for (AttrNumber i = 1; i <= count; ++i) {
      TupleDescInitEntry(columns, i, nullptr, i < count ? FLOAT8OID : TIDOID, -1, 0);
    }
    return MakeTupleTableSlot(columns, &TTSOpsVirtual);
  });
  ranking_.emplace(std::vector(keys_.size(), SortKey{Float8LessOperator, InvalidOid, false, false}),
                   ranked_->tts_tupleDescriptor);
  query_ = passes_.read({keys_[0].sk_argument, false}, columns_of(scan->indexRelation).format);
  if (query_)
    search_.emplace(Search::Inputs{*this, passes_, values_.rows(), *ranking_, placement_, counts_});
}

std::optional<ItemPointerData> OrderedScan::next() {
  std::optional<ItemPointerData> tid;
  if (!search_) {
    tid = keys_.empty() ? next_in_any_order() : next_without_bounds();
  } else if (const std::optional<Hit> hit = search_->next()) {
    tid = hit->tid;
  }
  values_.end_run();
  index_.check_snapshot_age(snapshot_);
  return tid;
}

QueryCursor OrderedScan::first_batch(size_t expected) {
  QueryCursor cursor = passes_.begin(query_->vectors);
  passes_.advance({&cursor, 1}, expected, placement_);
  return cursor;
}

bool OrderedScan::fetch(ItemPointerData tid) {
  tid_ = tid;
  return values_.fetch(tid);
}

TupleTableSlot* OrderedScan::verify() {
  ++verified_;
  const NullableDatum value = values_.value();
  pg([&] {
    count_verified(index_.relation(), 1);
    ExecClearTuple(ranked_);
  });
  const InContext for_row(values_.row_memory());
  const std::span<Datum> distances(ranked_->tts_values, keys_.size());
  has_failed_ = !value.isnull && !pg_attempt([&] {
    std::ranges::transform(keys_, distances.begin(), [&](ScanKeyData& key) {
      return FunctionCall2Coll(&key.sk_func, key.sk_collation, value.value, key.sk_argument);
    });
  });
  if (has_failed_) std::ranges::fill(distances, Float8GetDatum(-HUGE_VAL));
  ranked_->tts_values[keys_.size()] = distances[0];
  ranked_->tts_values[keys_.size() + 1] = PointerGetDatum(&tid_);
  *std::fill_n(ranked_->tts_isnull, keys_.size() + 1, value.isnull) = false;
  return ExecStoreVirtualTuple(ranked_);
}

std::optional<ItemPointerData> OrderedScan::next_without_bounds() {
  while (const std::optional<ItemPointerData> tid = next_in_any_order()) {
    if (!fetch(*tid)) continue;
    TupleTableSlot* ranked = verify();
    if (has_failed_) return tid;
    ranking_->add(ranked);
  }
  const std::optional<Hit> hit = ranking_->take();
  return hit ? std::optional(hit->tid) : std::nullopt;
}

std::optional<ItemPointerData> OrderedScan::next_in_any_order() {
  while (next_slot_ < index_.slots()) {
    check_interrupts();
    if (const std::optional<ItemPointerData> tid = index_.tid_at(next_slot_++)) return tid;
  }
  const std::optional<ItemPointerData> zero = zeros_.next();
  return zero ? zero : nulls_.next();
}

}  // namespace pgexact::index
