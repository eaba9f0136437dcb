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
    // A NULL query puts every row at NULL, and a zero one under cosine at NaN.
    if ((key.sk_flags & SK_ISNULL) != 0) continue;
    key.sk_argument = pg([&] { return PointerGetDatum(PG_DETOAST_DATUM_COPY(key.sk_argument)); });
    const CheckedVectors query =
        read_vectors(key.sk_argument, columns_of(scan->indexRelation).format, index_.metric());
    if (query.has_no_distance) continue;
    if (keys_.empty()) query_ = query.rows;
    keys_.push_back(key);
  }
  if (!keys_.empty()) begin_search();
}

void OrderedScan::begin_search() {
  ranked_ = pg([&] {
    const auto count = static_cast<AttrNumber>(keys_.size() + 2);
    TupleDesc columns = CreateTemplateTupleDesc(count);
    for (AttrNumber i = 1; i <= count; ++i) {
      TupleDescInitEntry(columns, i, nullptr, i < count ? FLOAT8OID : TIDOID, -1, 0);
    }
    return MakeTupleTableSlot(columns, &TTSOpsVirtual);
  });
  passes_.emplace(index_, query_.shape.dims);
  ranking_.emplace(std::vector(keys_.size(), SortKey{Float8LessOperator, InvalidOid, false, false}),
                   ranked_->tts_tupleDescriptor);
  search_.emplace(Search::Inputs{*this, *passes_, values_.rows(), *ranking_, placement_});
}

std::optional<ItemPointerData> OrderedScan::next() {
  std::optional<ItemPointerData> tid;
  if (!search_) {
    tid = next_in_any_order();
  } else if (const std::optional<Hit> hit = search_->next()) {
    tid = hit->tid;
  }
  values_.end_run();
  index_.check_snapshot_age(snapshot_);
  return tid;
}

QueryCursor OrderedScan::first_batch(size_t expected) {
  QueryCursor cursor = passes_->begin(query_);
  passes_->advance({&cursor, 1}, expected, placement_);
  return cursor;
}

bool OrderedScan::fetch(ItemPointerData tid) {
  tid_ = tid;
  return values_.fetch(tid);
}

TupleTableSlot* OrderedScan::verify() {
  ++verified_;
  const NullableDatum value = values_.value();
  const InContext for_row(values_.row_memory());
  return pg([&] {
    count_verified(index_.relation(), 1);
    ExecClearTuple(ranked_);
    Datum* column = ranked_->tts_values;
    for (ScanKeyData& key : keys_) {
      *column++ = value.isnull ? 0
                               : FunctionCall2Coll(&key.sk_func, key.sk_collation, value.value,
                                                   key.sk_argument);
    }
    *column++ = ranked_->tts_values[0];
    *column = PointerGetDatum(&tid_);
    *std::fill_n(ranked_->tts_isnull, keys_.size() + 1, value.isnull) = false;
    return ExecStoreVirtualTuple(ranked_);
  });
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
