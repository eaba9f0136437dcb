#include "extension/executor/search_driver.h"

#include "extension/pg/expression_safety.h"

extern "C" {
#include <pgstat.h>
}

namespace pgexact::node {
namespace {

constexpr double most_expected = 32768;
// Rows verified without a return in between share one open TOAST table.
constexpr size_t longest_run = 256;

double real(size_t count) { return static_cast<double>(count); }

}  // namespace

SearchDriver::SearchDriver(ScanContext& scan)
    : scan_(scan),
      plan_(scan.plan),
      index_(scan.open->reader),
      filtered_(scan.node, scan.checks),
      order_(plan_.key_count > 0 ? Fallback::Order::sorted : Fallback::Order::any),
      distance_time_(cost::distance_time(index_.dims())),
      table_rows_(std::max(plan_.table_rows, real(index_.rows()))),
      run_until_(static_cast<size_t>(std::min(plan_.wanted, real(longest_run)))) {
  // Without the index, the query and the limits are computed only for a row that passes the
  // filters.
  const bool runs_user_code = !is_evaluated(scan.node.ss.ps.state, scan.checks.query()) ||
                              scan.thresholds.need_evaluating();
  if (runs_user_code && !scan.checks.filters_are_volatile() && !some_row_passes()) return;
  NullableDatum value = scan.checks.evaluate_query();
  query_ = scan.open->first_batches.read(value);
  if (!value.isnull) {
    value.value = query_ ? query_->plain
                         : pg([&] { return PointerGetDatum(PG_DETOAST_DATUM_COPY(value.value)); });
  }
  scan.checks.set_query(value);
  if (value.isnull && plan_.key_count == 1) order_ = Fallback::Order::any;  // every row ties
  if (!query_ || plan_.wants_all) return;

  scan.thresholds.begin_search(query_->plain);
  pass_time_ = expected_pass_time(index_.pages(), real(index_.rows()));
  search_.emplace(
      index::Search::Inputs{*this, scan.open->passes, *scan.rows, scan.ranking, placement_},
      index::SearchOrder{scan.first_key.rises, plan_.key_count > 0 && plan_.keys[0].nulls_first});
}

// Whether any row passes the filters. The probe alone would tell, but reaches such rows late if
// they are stored together, so rows are also sampled from all over the index.
bool SearchDriver::some_row_passes() {
  constexpr uint32_t golden_ratio = 0x9e3779b9;
  constexpr size_t probes_per_draw = 4;
  for (uint32_t place = 0; filtered_.rows_found() == 0; place += golden_ratio) {
    if (filtered_.probed_all()) return false;
    const std::optional<ItemPointerData> tid = index_.tid_at(place * index_.slots() >> 32);
    if (tid && fetch(*tid)) break;
    for (size_t i = 0; i < probes_per_draw && !filtered_.probed_all(); ++i) filtered_.probe();
  }
  return true;
}

std::optional<Hit> SearchDriver::next() {
  std::optional<Hit> hit = search_ && !fallback_ ? search_->next() : std::nullopt;
  if (hit) {
    done_.push_back(hit->tid);
    if (++returned_ >= run_until_) run_until_ = returned_ + std::min(returned_, longest_run);
  } else if (!search_ || search_->has_fallen_back()) {
    if (!fallback_) fallback_.emplace(scan_, filtered_, order_, std::move(done_));
    hit = fallback_->next();
  }
  scan_.checks.end_run();
  index_.check_snapshot_age(scan_.snapshot());
  if (hit) fetch_again(scan_.node.ss, hit->tid);
  return hit;
}

index::QueryCursor SearchDriver::first_batch(size_t expected) {
  return scan_.open->first_batches.take(*query_, expected, placement_);
}

bool SearchDriver::first_batch_needs_pass() const {
  return !scan_.open->first_batches.holds(*query_);
}

// How many more candidates the LIMIT will take, by the plan at first and then by what has passed.
size_t SearchDriver::expected_candidates() const {
  const double missing =
      std::max(plan_.wanted - real(found_), plan_.wanted > 0 ? 0 : cost::usual_limit);
  const size_t candidates = search_->candidates();
  const double per_row =
      candidates == 0 ? 1 / plan_.least_selectivity : real(candidates) / real(found_ + 1);
  return static_cast<size_t>(std::min(cost::candidates_per_row * missing * per_row, most_expected));
}

bool SearchDriver::fetch(ItemPointerData tid) {
  TupleTableSlot* row = scan_.node.ss.ss_ScanTupleSlot;
  const bool visible = scan_.rows->fetch(tid, scan_.snapshot(), row);
  pg([&] {
    pgstat_count_index_tuples(scan_.index, 1);
    if (visible) pgstat_count_heap_fetch(scan_.index);
  });
  if (!visible) return false;
  if (scan_.checks.passes_filters(row)) return true;
  note_refused();
  return false;
}

TupleTableSlot* SearchDriver::verify() {
  ++verified_;
  TupleTableSlot* ranked = scan_.checks.verify();
  if (ranked == nullptr) {
    note_refused();
  } else {
    ++found_;
    scan_.thresholds.note_passing_row();
  }
  return ranked;
}

// A volatile condition might answer otherwise if a fallback asked it again.
void SearchDriver::note_refused() {
  if (scan_.checks.filters_are_volatile()) done_.push_back(scan_.node.ss.ss_ScanTupleSlot->tts_tid);
}

// The search falls back when its remaining work looks costlier than the fallback, or once it has
// spent 1.5 times the fallback's cost. Without a LIMIT, the remaining work is taken to be twice the
// work so far.
bool SearchDriver::falls_back(bool pass_is_next) {
  if (scan_.ranking.outgrew_work_mem()) return true;
  if (pass_is_next && !search_->has_first_batch()) return probe_finds_all();
  const size_t candidates = search_->candidates();
  if (!pass_is_next && candidates % 16 != 15) return false;
  const double rows = real(index_.rows());
  const double candidate_time = cost::fetch_time + plan_.filter_time;
  const double later_passes = std::max(0.0, real(search_->passes()) - (pass_is_next ? 0 : 1));
  const double spent = real(candidates) * candidate_time + later_passes * pass_time_ +
                       real(verified_) * distance_time_;
  const bool limited = plan_.wanted > 0 && real(found_) <= plan_.wanted;
  const double missing = plan_.wanted - real(found_);

  if (filtered_.probed_all()) {
    const double passing = real(filtered_.rows_found());
    const double ahead =
        limited ? 1.5 * missing * rows / (passing + 1) * candidate_time : 2 * spent;
    return std::max(ahead, spent / 1.5) > passing * (candidate_time + distance_time_);
  }
  // Early on, the rows found say little about those to come.
  const double ahead = limited ? std::min(missing / real(found_ + 1), 8.0) * spent : 2 * spent;
  const double worth = std::max(ahead, spent / 1.5) - cost::fallback_start_time;
  const double share = real(verified_) / real(candidates + 1);
  const double verifying = rows * share * cost::distance_time(index_.dims(), share);
  if (verifying < 2 * worth) probe_for(2 * worth);
  return !filtered_.probed_all() &&
         worth > table_rows_ * (cost::tuple_time + plan_.filter_time) + verifying;
}

// Before the first pass, tries to find every row that passes the filters in less time than that
// would take. It tries for longer if the plan expects few such rows.
bool SearchDriver::probe_finds_all() {
  if (std::exchange(has_probed_, true)) return filtered_.probed_all();
  const double by_index =
      cost::candidates_per_row * plan_.wanted / plan_.selectivity * cost::fetch_time;
  const double by_probe = plan_.selectivity * real(index_.rows()) * distance_time_;
  probe_for(std::max(pass_time_ / 2, cost::fallback_start_time) +
            (by_probe < 2 * by_index ? by_index : 0));
  probe_table();
  return filtered_.probed_all();
}

// Probes the other index until a fallback through it would take `allowance` seconds.
void SearchDriver::probe_for(double allowance) {
  while (filtered_.has_other_index() && !filtered_.probed_all() &&
         plan_.probe_start_time +
                 real(filtered_.rows_probed()) * (cost::fetch_time + plan_.filter_time) +
                 real(filtered_.rows_found()) * distance_time_ <
             allowance) {
    filtered_.probe();
  }
}

// A table whose vectors are out of line may be quicker to filter than the index is to scan. Probes
// it until so many rows pass that verifying them would cancel the saving.
void SearchDriver::probe_table() {
  const double spare = pass_time_ - table_rows_ * (cost::tuple_time + plan_.filter_time);
  if (spare <= 0 || filtered_.has_other_index() || !scan_.checks.has_stable_filters()) return;
  constexpr size_t least_evidence = 32;
  const auto too_many = [&] {
    const double seen = std::min(1.0, real(filtered_.rows_probed()) / table_rows_);
    return filtered_.rows_found() > least_evidence &&
           real(filtered_.rows_found()) * distance_time_ > spare * seen;
  };
  while (!filtered_.probed_all() && !too_many()) filtered_.probe();
  filtered_.close();
}

void SearchDriver::add_to(ScanCounts& counts) const {
  ++counts.searches[static_cast<size_t>(placement_.reason())];
  counts.passes += search_ ? search_->passes() : 0;
  counts.candidates += search_ ? search_->candidates() : 0;
  counts.verified += rows_verified();
  counts.short_codes += placement_.short_codes;
  counts.worker_seconds += placement_.worker_seconds();
  const bool by_probe = filtered_.probed_all() && filtered_.has_other_index();
  if (fallback_) ++(by_probe ? counts.finished_by_probe : counts.finished_sequentially);
}

void SearchDriver::close() {
  add_to(scan_.counts);
  counters(Operation::index_scan).rows_verified += rows_verified();
  filtered_.close();
  scan_.ranking.clear();
}

}  // namespace pgexact::node
