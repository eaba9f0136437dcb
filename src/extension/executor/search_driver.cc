#include "extension/executor/search_driver.h"

#include <algorithm>

#include "extension/offload/current_costs.h"
#include "extension/planner/expression_safety.h"

extern "C" {
#include <pgstat.h>
}

namespace pgexact::node {
namespace {

constexpr double usual_limit = 10;
constexpr double candidates_per_row = 2;
constexpr double most_expected = 32768;
// Rows verified without a return in between share one open TOAST table.
constexpr size_t longest_run = 256;
// Starting a scan and a sort, and the least that is worth saving.
constexpr double rest_start_time = 1e-4;

double real(size_t count) { return static_cast<double>(count); }

}  // namespace

Search::Search(ScanContext& parts)
    : parts_(parts),
      plan_(parts.plan),
      filtered_(parts.node, parts.checks),
      sorts_(plan_.key_count > 0),
      distance_time_(index::distance_time(parts.open->meta.dims())),
      table_rows_(std::max(plan_.table_rows, real(parts.open->meta.rows))),
      run_until_(static_cast<size_t>(std::min(plan_.wanted, real(longest_run)))) {
  OpenIndex& open = *parts.open;
  // Without the index, the query and the limits are computed only for a row that passes the
  // filters.
  const bool runs_user_code = !is_evaluated(parts.node.ss.ps.state, parts.checks.query()) ||
                              parts.thresholds.need_evaluating();
  if (runs_user_code && !parts.checks.filters_are_volatile() && !some_row_passes()) return;
  NullableDatum value = parts.checks.evaluate_query();
  const std::optional<SearchQuery> query = open.first_batches.read(value);
  if (!value.isnull) {
    value.value = query ? query->plain
                        : pg([&] { return PointerGetDatum(PG_DETOAST_DATUM_COPY(value.value)); });
  }
  parts.checks.set_query(value);
  if (value.isnull && plan_.key_count == 1) sorts_ = false;  // every row ties
  if (!query || plan_.wants_all) return;

  parts.thresholds.begin_search(query->plain);
  pass_time_ = index::pass_time(open.meta.blocks, real(open.meta.rows));
  bounded_.emplace(BoundedRows::Inputs{open.passes, open.first_batches, parts.thresholds,
                                       placement_, *parts.rows, *query},
                   parts.order);
}

// The probe settles it, but may reach the first such row late if they are stored together. So rows
// are also drawn from all over the index.
bool Search::some_row_passes() {
  const format::Meta& meta = parts_.open->meta;
  const index::SlotTids tids(parts_.index, meta);
  constexpr uint32_t golden_ratio = 0x9e3779b9;
  constexpr size_t probes_per_draw = 4;
  for (uint32_t place = 0; filtered_.rows_found() == 0; place += golden_ratio) {
    if (filtered_.probed_all()) return false;
    const std::optional<ItemPointerData> tid = tids.at(place * meta.slots() >> 32);
    if (tid && fetch(*tid) && parts_.checks.passes_filters(parts_.node.ss.ss_ScanTupleSlot)) break;
    for (size_t i = 0; i < probes_per_draw && !filtered_.probed_all(); ++i) filtered_.probe();
  }
  return true;
}

std::optional<Hit> Search::next() {
  TupleTableSlot* ranked = bounded_ ? next_by_index() : nullptr;
  if (!bounded_) ranked = next_of_rest();
  parts_.checks.end_run();
  index::check_snapshot_age(parts_.index, parts_.node.ss.ps.state->es_snapshot);
  if (ranked == nullptr) return {};
  const Hit hit = parts_.checks.hit_of(ranked);
  fetch_again(parts_.node.ss, hit.tid);
  if (bounded_ || left_in_sort_ > 0) returned_.push_back(hit.tid);
  if (left_in_sort_ > 0) sort_is_spent_ = --left_in_sort_ == 0;
  if (returned_.size() >= run_until_) {
    run_until_ = returned_.size() + std::min(returned_.size(), longest_run);
  }
  return hit;
}

TupleTableSlot* Search::next_by_index() {
  Ranking& queue = parts_.ranking;
  while (const std::optional<NullableDatum> bound = bounded_->bound()) {
    check_interrupts();
    const bool ready = !queue.empty() && queue.first_precedes(*bound);
    if (ready && (found_ >= run_until_ || bounded_->needs_pass())) break;
    if (queue.outgrew_work_mem() || rest_is_cheaper()) {
      if (ready) break;
      bounded_.reset();
      return nullptr;
    }
    if (bounded_->needs_pass()) ++passes_;
    if (const std::optional<ItemPointerData> tid = bounded_->next(expected())) examine(*tid);
  }
  return queue.take();
}

bool Search::fetch(ItemPointerData tid) {
  const ScanState& scan = parts_.node.ss;
  const bool visible = parts_.rows->fetch(tid, scan.ps.state->es_snapshot, scan.ss_ScanTupleSlot);
  pg([&] {
    pgstat_count_index_tuples(parts_.index, 1);
    if (visible) pgstat_count_heap_fetch(parts_.index);
  });
  return visible;
}

void Search::examine(ItemPointerData tid) {
  ++candidates_;
  if (!fetch(tid)) return;
  TupleTableSlot* slot = parts_.node.ss.ss_ScanTupleSlot;
  if (TupleTableSlot* ranked =
          parts_.checks.passes_filters(slot) && bounded_->confirm() ? verify() : nullptr) {
    parts_.ranking.add(ranked);
    parts_.thresholds.note_passing_row();
  } else if (parts_.checks.filters_are_volatile()) {
    refused_.push_back(slot->tts_tid);
  }
}

TupleTableSlot* Search::verify() {
  ++verified_;
  TupleTableSlot* ranked = parts_.checks.verify();
  if (ranked != nullptr) ++found_;
  return ranked;
}

// How many more candidates the LIMIT will take, by the plan at first and then by what has passed.
size_t Search::expected() const {
  const double missing = std::max(plan_.wanted - real(found_), plan_.wanted > 0 ? 0 : usual_limit);
  const double per_row =
      candidates_ == 0 ? 1 / plan_.least_selectivity : real(candidates_) / real(found_ + 1);
  return static_cast<size_t>(std::min(candidates_per_row * missing * per_row, most_expected));
}

// Looks for a quick end without the index, further if the plan says that one is likely.
bool Search::needs_no_pass() {
  if (std::exchange(has_probed_, true)) return filtered_.probed_all();
  const double by_index = candidates_per_row * plan_.wanted / plan_.selectivity * index::fetch_time;
  const double by_probe = plan_.selectivity * real(parts_.open->meta.rows) * distance_time_;
  probe_for(pass_time_ / 2 + (by_probe < 2 * by_index ? by_index : 0));
  probe_table();
  return filtered_.probed_all();
}

// The index is given up when what it still has to do looks dearer than the rest, and in any case
// when it has cost half as much again. With no LIMIT to go by, twice what it has done is ahead.
bool Search::rest_is_cheaper() {
  const bool pass_is_next = bounded_->needs_pass();
  if (pass_is_next && !bounded_->has_searched()) return needs_no_pass();
  if (!pass_is_next && candidates_ % 16 != 15) return false;
  const format::Meta& meta = parts_.open->meta;
  const double candidate_time = index::fetch_time + plan_.filter_time;
  const double later_passes = std::max(0.0, real(passes_) - (pass_is_next ? 0 : 1));
  const double spent = real(candidates_) * candidate_time + later_passes * pass_time_ +
                       real(verified_) * distance_time_;
  const bool limited = plan_.wanted > 0 && real(found_) <= plan_.wanted;
  const double missing = plan_.wanted - real(found_);

  if (filtered_.probed_all()) {
    const double passing = real(filtered_.rows_found());
    const double ahead =
        limited ? 1.5 * missing * real(meta.rows) / (passing + 1) * candidate_time : 2 * spent;
    return std::max(ahead, spent / 1.5) > passing * (candidate_time + distance_time_);
  }
  // Early on, the rows found say little about those to come.
  const double ahead = limited ? std::min(missing / real(found_ + 1), 8.0) * spent : 2 * spent;
  const double worth = std::max(ahead, spent / 1.5) - rest_start_time;
  const double share = real(verified_) / real(candidates_ + 1);
  const double verifying = real(meta.rows) * share * index::distance_time(meta.dims(), share);
  if (verifying < 2 * worth) probe_for(2 * worth);
  return !filtered_.probed_all() &&
         worth > table_rows_ * (index::tuple_time + plan_.filter_time) + verifying;
}

// Goes on with the probe until finishing by it would take that long.
void Search::probe_for(double allowance) {
  while (filtered_.has_other_index() && !filtered_.probed_all() &&
         plan_.probe_start_time +
                 real(filtered_.rows_probed()) * (index::fetch_time + plan_.filter_time) +
                 real(filtered_.rows_found()) * distance_time_ <
             allowance) {
    filtered_.probe();
  }
}

// A table whose vectors are out of line may be quicker to filter than the index is to scan. Goes on
// while the rows that pass look as if they will be too few to change that.
void Search::probe_table() {
  const double spare = pass_time_ - table_rows_ * (index::tuple_time + plan_.filter_time);
  if (spare <= 0 || filtered_.has_other_index() || !parts_.checks.has_stable_filters()) return;
  constexpr size_t least_evidence = 32;
  const auto too_many = [&] {
    const double seen = std::min(1.0, real(filtered_.rows_probed()) / table_rows_);
    return filtered_.rows_found() > least_evidence &&
           real(filtered_.rows_found()) * distance_time_ > spare * seen;
  };
  while (!filtered_.probed_all() && !too_many()) filtered_.probe();
  filtered_.close();
}

void Search::begin_rest(size_t bound) {
  Ranking& ranking = parts_.ranking;
  std::vector<ItemPointerData> skipped = returned_;
  skipped.insert(skipped.end(), refused_.begin(), refused_.end());
  if (!sorts_) {
    filtered_.begin(std::move(skipped));
    return;
  }
  sort_bound_ = bound;
  sorted_ = 0;
  ranking.begin_sort(bound, [&](TupleTableSlot* queued) {
    skipped.push_back(parts_.checks.hit_of(queued).tid);
    ++sorted_;
  });
  filtered_.begin(std::move(skipped));
  fills_sort_ = true;
}

// Stops at a row whose key failed, so that a bad query is reported without reading the table first.
TupleTableSlot* Search::fill_sort() {
  while (filtered_.next()) {
    TupleTableSlot* ranked = verify();
    if (ranked == nullptr) continue;
    if (parts_.checks.key_failed()) return ranked;
    parts_.ranking.add(ranked);
    ++sorted_;
  }
  parts_.ranking.end_sort();
  fills_sort_ = false;
  left_in_sort_ = sorted_ > sort_bound_ ? sort_bound_ : 0;
  return nullptr;
}

TupleTableSlot* Search::next_of_rest() {
  if (!std::exchange(in_rest_, true)) {
    // The LIMIT is only an estimate, so a bounded sort may have to be repeated.
    const bool repeatable = !parts_.checks.filters_are_volatile() && plan_.sort_bound < 1e9;
    begin_rest(repeatable ? static_cast<size_t>(plan_.sort_bound) : 0);
  } else if (std::exchange(sort_is_spent_, false)) {
    parts_.ranking.clear();
    begin_rest(0);
  }
  if (TupleTableSlot* failed = fills_sort_ ? fill_sort() : nullptr) return failed;
  if (sorts_) return parts_.ranking.take();
  while (filtered_.next()) {
    if (TupleTableSlot* ranked = verify()) return ranked;
  }
  return nullptr;
}

void Search::add_to(ScanCounts& counts) const {
  ++counts.searches[static_cast<size_t>(placement_.reason())];
  counts.passes += passes_;
  counts.candidates += candidates_;
  counts.verified += verified_;
  counts.worker_seconds += placement_.worker_seconds();
  if (in_rest_)
    ++(filtered_.probed_all() && filtered_.has_other_index() ? counts.finished_by_probe
                                                             : counts.finished_sequentially);
}

void Search::close() {
  add_to(parts_.counts);
  counters(Operation::index_scan).rows_verified += verified_;
  filtered_.close();
  parts_.ranking.clear();
}

}  // namespace pgexact::node
