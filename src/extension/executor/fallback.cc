#include "extension/executor/fallback.h"

#include "extension/pg/tids.h"

namespace pgexact::node {
namespace {

// A heap page's rows mostly lie back to back, the later ones first.
void prefetch_next_row(TupleTableSlot* row) {
  if (!TTS_IS_BUFFERTUPLE(row)) return;
  const HeapTupleData& tuple = *as<HeapTupleTableSlot>(row)->tuple;
  for (size_t back = 64; back < tuple.t_len + 64; back += 64)
    __builtin_prefetch(as<char>(tuple.t_data) - back);
}

}  // namespace

Fallback::Fallback(ScanContext& scan, Way way, Order order, std::vector<ItemPointerData> done)
    : scan_(scan),
      way_(way),
      filtered_(scan,
                way == Way::listed ? FilteredRows::Source::listed : FilteredRows::Source::table),
      order_(order),
      done_(std::move(done)) {
  // The LIMIT is only an estimate, so a bounded sort may have to be repeated.
  const bool repeatable = !scan.checks.filters_are_volatile() && scan.plan.sort_bound < 1e9;
  begin(repeatable ? static_cast<size_t>(scan.plan.sort_bound) : 0);
}

void Fallback::begin(size_t sort_bound) {
  if (way_ == Way::parallel) {
    sort_bound_ = sort_bound > 0 && scan_.plan.key_count > 0 ? sort_bound + done_.size() : 0;
    taken_ = 0;
    std::ranges::sort(skipped_ = done_, {}, number_of);
    return scan_.parallel->begin(sort_bound_);
  }
  std::vector<ItemPointerData> skipped = done_;
  fills_sort_ = order_ == Order::sorted;
  sort_bound_ = sort_bound;
  taken_ = 0;
  if (fills_sort_) {
    scan_.ranking.begin_sort(sort_bound,
                             [&](ItemPointerData queued) { skipped.push_back(queued); });
  }
  sorted_ = skipped.size() - done_.size();
  filtered_.begin(std::move(skipped));
}

std::optional<Hit> Fallback::next() {
  if (way_ == Way::parallel) return next_from_workers();
  if (order_ == Order::sorted) return next_sorted();
  TupleTableSlot* ranked = next_passing();
  return ranked != nullptr ? std::optional(index::hit_of(ranked)) : std::nullopt;
}

// They find the queued rows again.
std::optional<Hit> Fallback::next_from_workers() {
  while (true) {
    if (sort_bound_ > 0 && taken_++ == sort_bound_) begin(0);
    std::optional<Hit> hit = scan_.parallel->next();
    if (!hit) return {};
    if (std::ranges::binary_search(skipped_, number_of(hit->tid), {}, number_of)) continue;
    if (sort_bound_ > 0) done_.push_back(hit->tid);
    if (scan_.plan.parallel.gives_distance) return hit;
    fetch_again(scan_.node.ss, hit->tid);
    ++verified_;
    if (!scan_.checks.passes_filters(scan_.node.ss.ss_ScanTupleSlot)) continue;
    if (TupleTableSlot* ranked = scan_.checks.verify()) return index::hit_of(ranked);
  }
}

TupleTableSlot* Fallback::next_passing() {
  while (filtered_.next()) {
    ++verified_;
    if (way_ == Way::table) prefetch_next_row(scan_.node.ss.ss_ScanTupleSlot);
    if (TupleTableSlot* ranked = scan_.checks.verify()) return ranked;
  }
  return nullptr;
}

std::optional<Hit> Fallback::next_sorted() {
  // A full sort may have dropped rows, and raises an error if it is asked for one more.
  const auto sort_is_full = [&] { return sort_bound_ > 0 && sorted_ >= sort_bound_; };
  if (sort_is_full() && taken_ == sort_bound_) {
    scan_.ranking.clear();
    begin(0);
  }
  while (fills_sort_) {
    TupleTableSlot* ranked = next_passing();
    if (ranked == nullptr) {
      scan_.ranking.end_sort();
      fills_sort_ = false;
    } else if (scan_.checks.key_failed()) {
      return index::hit_of(ranked);  // at once, so that a bad query fails without reading the table
    } else {
      scan_.ranking.add(ranked);
      ++sorted_;
    }
  }
  const std::optional<Hit> hit = scan_.ranking.take();
  if (hit && sort_is_full()) done_.push_back(hit->tid);
  ++taken_;
  return hit;
}

}  // namespace pgexact::node
