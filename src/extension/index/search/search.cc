#include "extension/index/search/search.h"

#include <algorithm>

#include "extension/index/storage/column.h"

extern "C" {
#include <utils/float.h>
}

namespace pgexact::index {

Search::Search(Relation index, Verifier& verifier, std::span<const ScanKeyData> order_keys)
    : index_(index), verifier_(verifier), meta_(read_meta(index)) {
  std::optional<Vector> first_query;
  for (ScanKeyData key : order_keys) {
    // A NULL query puts every row at NULL, and a zero one under cosine at NaN.
    if ((key.sk_flags & SK_ISNULL) != 0) continue;
    key.sk_argument = pg([&] { return PointerGetDatum(PG_DETOAST_DATUM_COPY(key.sk_argument)); });
    const Vector query = read_vector(key.sk_argument, format_of(index));
    if (check_finite(query) == 0 && meta_.metric == Metric::cosine) continue;
    if (!first_query) first_query = query;
    keys_.push_back(key);
  }
  distances_.resize(keys_.size());
  if (!first_query) return;
  passes_.emplace(index, meta_, first_query->shape.dims);
  candidates_.emplace(*passes_, QueryCursor{passes_->encode(*first_query)}, verifier.rows(),
                      placement_);
}

std::optional<ItemPointerData> Search::next() {
  std::optional<ItemPointerData> tid = candidates_ ? next_nearest() : next_in_any_order();
  if (!tid) tid = zeros_.next();
  return tid ? tid : nulls_.next();
}

std::optional<ItemPointerData> Search::next_nearest() {
  for (size_t verified = 0; const std::optional<double> bound = candidates_->bound(); ++verified) {
    // With a second key, a row that ties on the first could still come earlier.
    if (!queue_.empty() && (queue_.front().distance < *bound ||
                            (queue_.front().distance == *bound && keys_.size() == 1))) {
      break;
    }
    check_interrupts();
    if (verified == 3) verifier_.begin_run();
    if (const std::optional<ItemPointerData> tid = candidates_->next()) verify(*tid);
  }
  verifier_.end_run();
  if (queue_.empty()) return {};
  std::ranges::pop_heap(queue_, std::bind_front(&Search::comes_after, this));
  const ItemPointerData tid = queue_.back().tid;
  queue_.pop_back();
  return tid;
}

void Search::verify(ItemPointerData tid) {
  if (!verifier_.distances(tid, keys_, distances_.data())) return;
  other_distances_.insert(other_distances_.end(), distances_.begin() + 1, distances_.end());
  queue_.push_back({distances_[0], verified_++, tid});
  std::ranges::push_heap(queue_, std::bind_front(&Search::comes_after, this));
}

bool Search::comes_after(const Entry& a, const Entry& b) const {
  const size_t others = keys_.size() - 1;
  int order = float8_cmp_internal(a.distance, b.distance);
  for (size_t i = 0; order == 0 && i < others; ++i) {
    order = float8_cmp_internal(other_distances_[a.row * others + i],
                                other_distances_[b.row * others + i]);
  }
  return order != 0 ? order > 0 : a.row > b.row;
}

std::optional<ItemPointerData> Search::next_in_any_order() {
  const SlotTids tids(index_, meta_);
  while (next_slot_ < meta_.slots()) {
    check_interrupts();
    if (const std::optional<ItemPointerData> tid = tids.at(next_slot_++)) return tid;
  }
  return {};
}

}  // namespace pgexact::index
