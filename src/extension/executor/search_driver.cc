#include "extension/executor/search_driver.h"

#include "extension/index/storage/usage.h"

#include "extension/executor/witness.h"
#include "extension/pg/expression_safety.h"

extern "C" {
#include <pgstat.h>
}

namespace pgexact::node {
namespace {

constexpr double most_expected = 32768;
// Where the nearest rows are known to fail, or a bound adds up the errors of many tokens.
constexpr double least_of_many = 256;
// Rows verified without a return in between share one open TOAST table.
constexpr size_t longest_run = 256;
// A join may keep far more of the rows than the planner expects.
constexpr size_t first_joined_run = 16;

double real(size_t count) { return static_cast<double>(count); }

}  // namespace

SearchDriver::SearchDriver(ScanContext& scan)
    : scan_(scan),
      plan_(scan.plan),
      index_(scan.open->reader),
      ways_(scan),
      order_(plan_.key_count > 0 ? Fallback::Order::sorted : Fallback::Order::any),
      run_until_(
          static_cast<size_t>(std::min(plan_.wanted * plan_.share_of_parent,
                                       real(plan_.feeds_join ? first_joined_run : longest_run)))) {
  way_ = ways_.choose(!plan_.wants_all);
  is_empty_ = scan.restriction.keeps_nothing();
  if (!is_empty_) set_query(compute_query());
  if (is_empty_) return;
  if (!query_ && way_ == Way::search) way_ = ways_.choose(false);
  is_empty_ = scan.restriction.keeps_nothing();
  has_given_up_ = way_ != Way::search;
  if (has_given_up_) return;

  scan.thresholds.begin_search(query_->plain);
  skips_nearest_ = !admits(Interval::of(coded_distances(plan_.metric).least));
  if (scan.score) scan.score->begin_search(query_->plain);
  sieve_ = scan.restriction.sieve();
  if (plan_.surveys) {
    placement_.set_reason(Reason::survey);
    shortlist_ =
        scan.groups ? shortlist_by_group(scan, *query_) : shortlist_by_score(scan, *query_);
  } else {
    search_.emplace(
        index::Search::Inputs{*this, scan.open->passes, *scan.rows, scan.ranking, placement_});
  }
}

// Without the index, the query is computed only for a row that reaches it. Empty if that is left to
// such a row, or if no row passes the filters, which ends the search.
std::optional<NullableDatum> SearchDriver::compute_query() {
  RowChecks& checks = scan_.checks;
  if (plan_.query_is_sure || is_evaluated(scan_.node.ss.ps.state, checks.query()))
    return checks.evaluate_query();
  const std::optional<NullableDatum> early = scan_.early_query.compute(false);
  if (early || scan_.early_query.has_failed() || plan_.call_is_guarded) return early;
  is_empty_ = !checks.filters_are_volatile() && !some_row_passes(scan_, ways_, placement_);
  return is_empty_ ? std::nullopt : std::optional(checks.evaluate_query());
}

void SearchDriver::set_query(std::optional<NullableDatum> value) {
  if (value && !value->isnull) {
    query_ = scan_.open->first_batches.read(*value);
    value->value = query_
                       ? query_->plain
                       : pg([&] { return PointerGetDatum(PG_DETOAST_DATUM_COPY(value->value)); });
  }
  scan_.checks.set_query(value);
  // Under a NULL query every row ties.
  if (value && value->isnull && plan_.key_count == 1 && !plan_.surveys)
    order_ = Fallback::Order::any;
}

std::optional<Hit> SearchDriver::next() {
  if (is_empty_) return {};
  std::optional<Hit> hit = has_given_up_ ? std::nullopt : next_by_index();
  if (hit) {
    done_.push_back(hit->tid);
    if (++returned_ >= run_until_) run_until_ = returned_ + std::min(returned_, longest_run);
  } else if (has_given_up_) {
    if (!fallback_) fallback_.emplace(scan_, way_, order_, std::move(done_));
    hit = fallback_->next();
  }
  scan_.checks.end_run();
  index_.check_snapshot_age(scan_.snapshot());
  return hit;
}

std::optional<Hit> SearchDriver::next_by_index() {
  if (shortlist_) return next_shortlisted();
  const std::optional<Hit> hit = search_->next();
  has_given_up_ = search_->has_fallen_back();
  return hit;
}

std::optional<Hit> SearchDriver::next_shortlisted() {
  index::Ranking& ranking = scan_.ranking;
  while (const std::optional<uint64_t> first = shortlist_->first_place()) {
    check_interrupts();
    const bool is_ready = ranking.has_row_before(*first);
    if (is_ready && (shortlist_->is_spent() || !reads_ahead() || ranking.outgrew_work_mem())) break;
    if (shortlist_->is_futile() || ranking.outgrew_work_mem()) {
      way_ = ways_.fallback(real(index_.rows()) * ways_.passing_share()).way;
      has_given_up_ = true;
      return {};
    }
    const std::optional<ItemPointerData> tid = shortlist_->next();
    shortlisted_ += tid ? 1 : 0;
    if (TupleTableSlot* ranked = tid && fetch(*tid) ? verify() : nullptr) ranking.add(ranked);
  }
  return ranking.take();
}

index::QueryCursor SearchDriver::first_batch(size_t expected) {
  return scan_.open->first_batches.take(*query_, scan_.forecast, expected, sieve_, placement_);
}

bool SearchDriver::first_batch_needs_pass() const {
  return !scan_.open->first_batches.holds(*query_, sieve_);
}

// How many more candidates the LIMIT will take, by the plan at first and then by what has passed.
size_t SearchDriver::expected_candidates() const {
  const double missing =
      std::max(plan_.wanted - real(found_), plan_.wanted > 0 ? 0 : cost::usual_limit);
  const size_t candidates = search_->candidates() - sifted_since_;
  const double per_row =
      candidates == 0 ? 1 / ways_.passing_share() : real(candidates) / real(found_ + 1);
  const double expected = cost::candidates_per_row * missing * per_row;
  const bool takes_many = skips_nearest_ || plan_.metric == Metric::maxsim;
  return static_cast<size_t>(std::clamp(expected, takes_many ? least_of_many : 0, most_expected));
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
  scan_.thresholds.note_verified(ranked != nullptr);
  if (ranked == nullptr) {
    note_refused();
  } else {
    ++found_;
    last_found_at_ = search_ ? search_->candidates() : 0;
    if (scan_.score) scan_.score->learn(!plan_.feeds_join);
  }
  return ranked;
}

// A volatile condition might answer otherwise if a fallback asked it again.
void SearchDriver::note_refused() {
  if (scan_.checks.filters_are_volatile()) done_.push_back(scan_.node.ss.ss_ScanTupleSlot->tts_tid);
}

// Without a LIMIT, or past it, that is taken to be twice the work so far.
double SearchDriver::time_ahead(double spent) const {
  // Early on, the rows found say little about those to come, unless the near rows are known to
  // fail.
  const double most = search_->skipped() > 0 ? 2 : 16;
  const double candidates = real(search_->candidates());
  double times = 2;
  if (plan_.wanted > 0 && real(found_) <= plan_.wanted) {
    // The rows that pass may all lie near the query.
    const bool has_stalled =
        (candidates - real(last_found_at_)) * real(found_) > 4 * real(last_found_at_) + 64;
    times = has_stalled || found_ == 0
                ? most
                : std::min((plan_.wanted - real(found_)) / real(found_ + 1), most);
  }
  const double left =
      real(search_->kept().value_or(index_.rows())) - (candidates - real(sifted_since_));
  return std::min(std::max(times, 1 / 1.5) * spent, spent / (candidates + 1) * std::max(left, 0.0));
}

// Once the LIMIT's rows are queued, it is only the bounds that keep a search going. A sample shows
// whether they are so loose that much of the index would be verified. 0 if none is taken.
double SearchDriver::time_in_doubt(double spent) {
  const size_t candidates = search_->candidates();
  const double missing = plan_.wanted - real(returned_);
  if (candidates < next_sample_at_ || missing < 1 || real(verified_) < 8 * plan_.wanted ||
      plan_.metric == Metric::maxsim) {
    return 0;
  }
  next_sample_at_ = 4 * candidates;
  const double share = search_->share_in_doubt(static_cast<size_t>(missing));
  const double reach = real(search_->kept().value_or(index_.rows()));
  return spent / real(candidates) * (share * reach - real(candidates - sifted_since_));
}

// Sets a tighter sieve, if one can be had for less than the work ahead.
bool SearchDriver::restricts_further(double ahead) {
  Restriction& restriction = scan_.restriction;
  if (ahead < ways_.pass_time() / 2) return false;
  if (restriction.may_tighten()) restriction.update(ahead);
  if (restriction.sieve() == sieve_ && ways_.listing_time().value_or(INFINITY) < ahead)
    restriction.list();
  if (restriction.sieve() == sieve_) return false;
  search_->set_sieve(sieve_ = restriction.sieve());
  sifted_since_ = search_->candidates();
  return true;
}

// The search falls back when its remaining work looks costlier than the fallback, or once it has
// spent 1.5 times the fallback's cost.
bool SearchDriver::falls_back(bool pass_is_next) {
  const size_t candidates = search_->candidates();
  const bool is_full = scan_.ranking.outgrew_work_mem();
  if (!is_full && (!search_->has_first_batch() || (!pass_is_next && candidates % 16 != 15)))
    return false;
  const double later_passes = std::max(0.0, real(search_->passes()) - (pass_is_next ? 0 : 1));
  const double spent = real(candidates) * ways_.candidate_time() +
                       later_passes * ways_.pass_time() + real(verified_) * ways_.distance_time();
  const double ahead = std::max(time_ahead(spent), time_in_doubt(spent));
  const double reach = real(search_->kept().value_or(index_.rows()));
  const bool is_tighter = !is_full && restricts_further(ahead);
  const double searching = is_tighter ? ways_.pass_time() / 2 : ahead - cost::fallback_start_time;
  const double to_verify = reach * real(verified_ + search_->skipped()) / real(candidates + 1);
  Estimate fallback = ways_.fallback(to_verify);
  // The rows near the query may pass far less often than the others do.
  if (!is_full && searching > fallback.seconds)
    fallback = ways_.fallback(std::max(to_verify, ways_.rows_seen_to_pass(spent / 4)));
  way_ = fallback.way;
  return is_full || searching > fallback.seconds;
}

void SearchDriver::add_to(ScanCounts& counts) const {
  ++counts.searches[static_cast<size_t>(placement_.reason())];
  counts.passes += search_ ? search_->passes() : 0;
  counts.candidates += search_ ? search_->candidates() : shortlisted_;
  counts.skipped += search_ ? search_->skipped() : 0;
  counts.verified += rows_verified();
  counts.pass_workers += placement_.parallel_workers;
  counts.recent_slots += placement_.recent_slots;
  counts.short_codes += placement_.short_codes;
  counts.worker_seconds += placement_.worker_seconds();
  if (const std::optional<uint64_t> kept = search_ ? search_->kept() : std::nullopt)
    counts.kept = counts.kept.value_or(0) + *kept;
  if (const std::optional<ListedRows>& listed = scan_.restriction.listed()) {
    counts.listed = counts.listed.value_or(0) + static_cast<uint64_t>(listed->count);
  }
  if (!fallback_) return;
  if (fallback_->way() == Way::listed) ++counts.finished_by_other_index;
  if (fallback_->way() == Way::table) ++counts.finished_sequentially;
  if (fallback_->way() == Way::parallel) ++counts.finished_in_parallel;
}

void SearchDriver::close() {
  add_to(scan_.counts);
  counters(Operation::index_scan).rows_verified += rows_verified();
  pg([&] { index::count_verified(scan_.index, rows_verified()); });
  if (fallback_) fallback_->close();
  scan_.ranking.clear();
}

}  // namespace pgexact::node
