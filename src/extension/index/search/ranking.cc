#include "extension/index/search/ranking.h"

#include <algorithm>
#include <array>

#include "extension/pg/numbers.h"

extern "C" {
#include <access/htup_details.h>
#include <utils/memutils.h>
}

namespace pgexact::index {
namespace {

size_t bytes_for(MinimalTuple row) { return size_t{48} + (row != nullptr ? row->t_len : 0); }

NullableDatum column_of(MinimalTuple row, size_t column, TupleDesc columns) {
  HeapTupleData tuple{};
  tuple.t_len = row->t_len + MINIMAL_TUPLE_OFFSET;
  tuple.t_data = as<HeapTupleHeaderData>(as<char>(row) - MINIMAL_TUPLE_OFFSET);
  NullableDatum found{};
  found.value = heap_getattr(&tuple, static_cast<int>(column + 1), columns, &found.isnull);
  return found;
}

int compare(NullableDatum a, NullableDatum b, SortSupportData& key) {
  return ApplySortComparator(a.value, a.isnull, b.value, b.isnull, &key);
}

}  // namespace

Hit hit_of(TupleTableSlot* ranked) {
  pg([&] { slot_getallattrs(ranked); });
  const int last = ranked->tts_tupleDescriptor->natts - 1;
  return {*as<ItemPointerData>(DatumGetPointer(ranked->tts_values[last])),
          {ranked->tts_values[last - 1], ranked->tts_isnull[last - 1]}};
}

Ranking::Ranking(std::span<const SortKey> keys, TupleDesc columns)
    : keys_(keys.begin(), keys.end()),
      columns_(columns),
      key_type_(TupleDescAttr(columns, 0)->atttypid),
      comparators_(keys.size()) {
  if (!keys.empty()) order_ = {keys[0].descending, keys[0].nulls_first};
  pg([&] {
    memory_ = AllocSetContextCreate(CurrentMemoryContext, "pgexact ranking", 0, 8192, 1048576);
    out_ = MakeTupleTableSlot(columns, &TTSOpsMinimalTuple);
    for (size_t i = 0; i < keys.size(); ++i) {
      comparators_[i].ssup_cxt = CurrentMemoryContext;
      comparators_[i].ssup_collation = keys[i].collation;
      comparators_[i].ssup_nulls_first = keys[i].nulls_first;
      PrepareSortSupportFromOrderingOp(keys[i].order, &comparators_[i]);
    }
  });
}

void Ranking::add(TupleTableSlot* ranked) {
  if (sort_ != nullptr) {
    if (may_stay_in_sort(ranked)) pg([&] { tuplesort_puttupleslot(sort_, ranked); });
    return;
  }
  const Hit hit = hit_of(ranked);
  const bool is_null = ranked->tts_isnull[0];
  const double key =
      is_null ? 0 : pg([&] { return nearest_double(ranked->tts_values[0], key_type_); });
  const InContext lasting(memory_);
  const bool keeps_row = keys_.size() > 1 || key_type_ != FLOAT8OID;
  MinimalTuple row = keeps_row ? pg([&] { return ExecCopySlotMinimalTuple(ranked); }) : nullptr;
  bytes_ += bytes_for(row);
  queue_.push_back({key, hit.distance.value, row, hit.tid, is_null, hit.distance.isnull});
  std::ranges::push_heap(queue_, std::bind_front(&Ranking::comes_after, this));
}

// The sort would copy a row before it drops it.
bool Ranking::may_stay_in_sort(TupleTableSlot* ranked) {
  if (sort_bound_ == 0 || key_type_ != FLOAT8OID || ranked->tts_nvalid == 0) return true;
  const uint64_t place = ranked->tts_isnull[0]
                             ? order_.place_of_null()
                             : order_.place_of(DatumGetFloat8(ranked->tts_values[0]));
  if (best_places_.size() == sort_bound_) {
    if (place >= best_places_[0]) return place == best_places_[0] && keys_.size() > 1;
    std::ranges::pop_heap(best_places_);
    best_places_.pop_back();
  }
  best_places_.push_back(place);
  std::ranges::push_heap(best_places_);
  return true;
}

std::optional<Hit> Ranking::take() {
  if (sort_ != nullptr) {
    if (!pg([&] { return tuplesort_gettupleslot(sort_, true, false, out_, nullptr); })) return {};
    return hit_of(out_);
  }
  if (queue_.empty()) return {};
  std::ranges::pop_heap(queue_, std::bind_front(&Ranking::comes_after, this));
  const Entry first = queue_.back();
  queue_.pop_back();
  bytes_ -= bytes_for(first.row);
  if (first.row != nullptr) pfree(first.row);
  return Hit{first.tid, {first.distance, first.distance_is_null}};
}

void Ranking::clear() {
  queue_.clear();
  bytes_ = 0;
  pg([&] {
    ExecClearTuple(out_);
    if (sort_ != nullptr) tuplesort_end(std::exchange(sort_, nullptr));
    MemoryContextReset(memory_);
  });
}

uint64_t Ranking::place_of(const Entry& entry) const {
  return entry.key_is_null ? order_.place_of_null() : order_.place_of(entry.first_key);
}

bool Ranking::has_rows_before(uint64_t place, size_t count) const {
  if (queue_.size() < count || keys_.empty()) return queue_.size() >= count;
  const auto is_before = [&](const Entry& entry) {
    // A row in the same place could still come earlier, by a second key or by digits past
    // float64's.
    const bool ties_fully = keys_.size() == 1 && (fits_double(key_type_) || entry.key_is_null);
    return place_of(entry) < place || (place_of(entry) == place && ties_fully);
  };
  return is_before(queue_[0]) &&
         (count == 1 || std::cmp_greater_equal(std::ranges::count_if(queue_, is_before), count));
}

std::optional<uint64_t> Ranking::place_at(size_t rank) const {
  if (rank >= queue_.size() || keys_.empty()) return {};
  std::vector<uint64_t> places(queue_.size());
  std::ranges::transform(queue_, places.begin(), std::bind_front(&Ranking::place_of, this));
  std::nth_element(places.begin(), places.begin() + static_cast<ptrdiff_t>(rank), places.end());
  return places[rank];
}

void Ranking::begin_sort(size_t bound, const std::function<void(ItemPointerData)>& moved) {
  constexpr size_t most_places = 1 << 16;
  sort_bound_ = bound <= most_places ? bound : 0;
  best_places_.clear();
  const InContext lasting(memory_);
  auto* numbers = allocate<AttrNumber>(keys_.size());
  auto* orders = allocate<Oid>(keys_.size());
  auto* collations = allocate<Oid>(keys_.size());
  auto* nulls_first = allocate<bool>(keys_.size());
  for (size_t i = 0; i < keys_.size(); ++i) {
    numbers[i] = static_cast<AttrNumber>(i + 1);
    orders[i] = keys_[i].order;
    collations[i] = keys_[i].collation;
    nulls_first[i] = keys_[i].nulls_first;
  }
  pg([&] {
    sort_ = tuplesort_begin_heap(columns_, static_cast<int>(keys_.size()), numbers, orders,
                                 collations, nulls_first, work_mem, nullptr,
                                 bound > 0 ? TUPLESORT_ALLOWBOUNDED : TUPLESORT_NONE);
    if (bound > 0) tuplesort_set_bound(sort_, static_cast<int64>(bound));
  });
  for (const Entry& queued : std::exchange(queue_, {})) {
    moved(queued.tid);
    add(pg([&] { return slot_for(queued); }));
  }
}

TupleTableSlot* Ranking::slot_for(const Entry& entry) {
  if (entry.row != nullptr) return ExecStoreMinimalTuple(entry.row, out_, true);
  ExecClearTuple(out_);
  std::ranges::copy(
      std::array{Float8GetDatum(entry.first_key), entry.distance, PointerGetDatum(&entry.tid)},
      out_->tts_values);
  std::ranges::copy(std::array{entry.key_is_null, entry.distance_is_null, false}, out_->tts_isnull);
  return ExecStoreVirtualTuple(out_);
}

void Ranking::end_sort() {
  pg([&] { tuplesort_performsort(sort_); });
}

bool Ranking::comes_after(const Entry& a, const Entry& b) {
  if (keys_.empty()) return false;
  if (place_of(a) != place_of(b)) return place_of(a) > place_of(b);
  int order = 0;
  for (size_t i = fits_double(key_type_) ? 1 : 0; order == 0 && i < keys_.size(); ++i) {
    order = pg([&] {
      return compare(column_of(a.row, i, columns_), column_of(b.row, i, columns_), comparators_[i]);
    });
  }
  return order > 0;
}

}  // namespace pgexact::index
