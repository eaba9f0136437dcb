#include "cost/search_policy.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "search/request.h"

namespace pgexact::cost {
namespace {

constexpr double impossible = INFINITY;

double real(size_t count) { return static_cast<double>(count); }

// Which of the shares that the sampled rows allow.
enum class Bias { least = -1, likeliest = 0, most = 1 };

// Shares of the index's rows, by which filters keep them.
struct Shares {
  double sifted = 1;
  double listed = 1;
  double rest = 1;           // of a restricted pass's candidates
  double in_bitmap = 1;      // of the plan's scan of other indexes
  double beyond_bitmap = 1;  // what `rest` would be after that scan
};

double share_of(const Filter& filter, Bias bias, double rows) {
  const double count = real(filter.tried) + 1;
  const double hits = real(filter.passed);
  const double likeliest = filter.passed == 0
                               ? std::min(filter.planned_share, median_unseen_rows / count)
                               : (hits + filter.planned_share) / count;
  const double slack = filter.passed == 0 || bias == Bias::most ? sample_slack : 0;
  const double margin = (sample_deviations * std::sqrt(hits) + slack) / count;
  return std::clamp(likeliest + static_cast<int>(bias) * margin, 1 / rows, 1.0);
}

Shares shares_of(const Filters& filters, Bias bias, double rows) {
  Shares kept;
  for (const Filter& filter : filters.each) {
    const bool is_planned = filter.tried == 0 && (bias == Bias::likeliest || filters.samples > 0);
    const double share = is_planned ? filter.planned_share : share_of(filter, bias, rows);
    if (filter.is_in_bitmap) kept.in_bitmap *= share;
    if (filter.is_listed) continue;
    (filter.is_sifted ? kept.sifted : kept.rest) *= share;
    if (!filter.is_sifted && !filter.is_in_bitmap) kept.beyond_bitmap *= share;
  }
  kept.listed = std::min(1.0, filters.listed.value_or(rows) / rows);
  return kept;
}

// Of a running search. The rows that pass may all lie near the query, so the next is taken to be no
// nearer than the distance from the last.
double candidates_per_found_row(const Progress& progress, double share) {
  const SearchCounts& counts = progress.counts;
  const double mean = (real(counts.candidates - progress.sifted_at) + 1 / share) /
                      real(counts.candidates > progress.sifted_at ? counts.found + 1 : 1);
  return std::max(mean,
                  real(counts.candidates - std::max(counts.last_found_at, progress.sifted_at)));
}

SearchModel with_measured_filters(SearchModel model, const Filters& filters) {
  if (filters.measured_time >= least_measured_filter_time)
    model.filter_time = std::max(model.filter_time, filters.measured_time);
  return model;
}

// The time that each choice would take from here, if the filters keep certain shares.
class Estimates {
 public:
  Estimates(const SearchPolicy& policy, const Filters& filters, const Progress& progress, Bias bias)
      : policy_(policy),
        model_(with_measured_filters(policy.model, filters)),
        filters_(filters),
        progress_(progress),
        kept_(shares_of(filters, bias, model_.rows)),
        reach_(progress.kept.value_or(model_.rows)),
        fresh_(real(progress.counts.candidates - progress.sifted_at)),
        passing_(model_.rows * kept_.sifted * kept_.listed * kept_.rest) {
    const SearchCounts& counts = progress.counts;
    if (fresh_ == 0) return;
    passing_ = std::max(
        passing_, reach_ * real(counts.verified + counts.skipped) / real(counts.candidates + 1));
  }

  double time_of(Step step) const {
    switch (step) {
      case Step::list:
        return filters_.can_list ? time_with_listing() : impossible;
      case Step::by_index:
        return fresh_ > 0 && progress_.can_use_index ? time_to_finish() : time_by_index(kept_);
      case Step::from_listed_rows:
        return filters_.listed ? model_.time_from_listed_rows(*filters_.listed, passing_)
                               : impossible;
      case Step::in_parallel:
        return model_.parallel_workers > 0 ? model_.time_in_parallel(passing_) : impossible;
      default:
        return model_.time_from_table(passing_);
    }
  }

  Decision quickest(std::initializer_list<Step> steps = {Step::by_index, Step::from_listed_rows,
                                                         Step::from_table, Step::in_parallel,
                                                         Step::list}) const {
    Decision best{Step::from_table, impossible};
    for (const Step step : steps) {
      if (const double seconds = time_of(step); seconds < best.amount) best = {step, seconds};
    }
    return best;
  }

 private:
  double time_by_index(const Shares& kept) const {
    if (!progress_.can_use_index) return impossible;
    const double needed = candidates_per_row * (policy_.wanted > 0 ? policy_.wanted : usual_limit);
    const double candidates = std::min(needed / kept.rest, model_.rows * kept.sifted * kept.listed);
    const double passes = std::min(1.0, least_pass_share + sifted_row_factor * kept.sifted) *
                          (candidates > large_batch ? large_batch_passes : 1);
    return model_.time_by_index(passes, candidates, std::min(needed, candidates));
  }

  double time_with_listing() const {
    const double listed = model_.rows * kept_.in_bitmap;
    const Shares masked{kept_.sifted, std::min(kept_.listed, kept_.in_bitmap), kept_.beyond_bitmap};
    return search_start_time + listed * listing_time +
           std::min(model_.time_from_listed_rows(listed, passing_), time_by_index(masked));
  }

  // The first pass is left out of the time of each candidate, since it will not be repeated.
  double time_to_finish() const {
    const SearchCounts& counts = progress_.counts;
    const double taken = real(counts.candidates);
    const double later_passes =
        std::max(0.0, real(counts.passes) - (progress_.pass_is_next ? 0 : 1));
    const double each = model_.time_by_index(later_passes, taken, real(counts.verified)) / taken;
    const double missing = policy_.wanted - real(counts.found);
    double by_limit = progress_.undecided_share > 0 ? 0 : unknown_work_ahead * taken;
    if (policy_.wanted > 0 && missing >= 0)
      by_limit = missing * candidates_per_found_row(progress_, kept_.rest);
    const double ahead = std::clamp(by_limit, least_work_ahead * taken, most_work_ahead * taken);
    // The next batch is sized for the undecided rows.
    const double undecided = progress_.undecided_share * reach_ - fresh_;
    const double for_undecided =
        undecided > 0 ? model_.time_by_index(large_batch_passes, undecided,
                                             undecided * real(counts.verified) / taken)
                      : 0;
    return std::max(each * std::min(ahead, reach_ - fresh_), for_undecided) - least_saving;
  }

  const SearchPolicy& policy_;
  const SearchModel model_;
  const Filters& filters_;
  const Progress& progress_;
  Shares kept_;
  double reach_;    // rows that the passes can return
  double fresh_;    // candidates under the present restriction
  double passing_;  // rows that pass the filters
};

// Sampling goes on while it costs much less than a wrong choice could.
bool is_worth_sampling(const SearchPolicy& policy, const Filters& filters, const Progress& progress,
                       const Decision& best) {
  // Searches for one outer row after another tend to be alike.
  constexpr double affordable = affordable_samples * sample_time;
  if (filters.listed_before.value_or(impossible) * listing_time < affordable) return false;
  double regret = 0;
  for (const Bias bias : {Bias::least, Bias::most}) {
    const Estimates otherwise(policy, filters, progress, bias);
    regret = std::max(regret, otherwise.time_of(best.step) - otherwise.quickest().amount);
  }
  return real(filters.samples) * std::max(sample_time, filters.measured_time) <
         std::min(sampling_share_of_regret * regret,
                  std::max(affordable, sampling_share_of_search * best.amount));
}

Decision forced_decision(ForcedWay way, const Estimates& times) {
  const bool lists = way == ForcedWay::masked_index || way == ForcedWay::listed_rows;
  if (lists && times.time_of(Step::list) < impossible) return times.quickest({Step::list});
  if (way == ForcedWay::listed_rows) return times.quickest({Step::from_listed_rows});
  if (way == ForcedWay::parallel) return times.quickest({Step::in_parallel});
  return times.quickest({way == ForcedWay::table ? Step::from_table : Step::by_index});
}

}  // namespace

Decision SearchPolicy::decide(const Filters& filters, const Progress& progress) const {
  const double first_allowance = key_allowance_factor * join_key_time +
                                 std::max(key_allowance_of_pass * model.pass_time, least_saving);
  if (filters.can_tighten && filters.allowance < first_allowance)
    return {Step::tighten, first_allowance};
  const bool is_starting = progress.counts.candidates == 0 && !filters.listed;
  const bool can_sample = is_starting && filters.can_sample && real(filters.samples) <= model.rows;
  // A filter's other side may be known only once a row has reached it. One row often suffices.
  if (can_sample && filters.can_tighten && filters.samples <= sample_group)
    return {Step::sample, real(filters.samples == 0 ? 1 : sample_group)};

  const Estimates times(*this, filters, progress, Bias::likeliest);
  const Decision best = times.quickest();
  // With no filter outside the pass, the planner has chosen the index already.
  const bool is_settled = is_starting && progress.can_use_index &&
                          std::ranges::all_of(filters.each, &Filter::is_sifted);
  if (can_sample && !is_settled && is_worth_sampling(*this, filters, progress, best))
    return {Step::sample, real(sample_group)};
  if (forced != ForcedWay::none) return forced_decision(forced, times);
  if (filters.can_tighten && filters.allowance < best.amount) return {Step::tighten, best.amount};
  return is_settled ? times.quickest({Step::by_index}) : best;
}

bool SearchPolicy::is_due_for_review(const Progress& progress) {
  const size_t fresh = progress.counts.candidates - progress.sifted_at;
  return fresh > 0 && (progress.pass_is_next || fresh % review_interval == 0);
}

// Once the LIMIT's rows are queued, only loose bounds keep a search going. They are sampled each
// time that its candidates have doubled.
bool SearchPolicy::should_sample_bounds(const Progress& progress) const {
  const SearchCounts& counts = progress.counts;
  return counts.verified >= least_verified_for_bound_sample &&
         real(counts.verified) >= most_verified_per_row * wanted &&
         std::has_single_bit(counts.candidates - progress.sifted_at);
}

size_t SearchPolicy::expected_candidates(const Filters& filters, const Progress& progress) const {
  const double missing = wanted > 0 ? wanted - real(progress.counts.found) : usual_limit;
  double share = shares_of(filters, Bias::likeliest, model.rows).rest;
  if (filters.samples > 0)
    share = std::max(shares_of(filters, Bias::least, model.rows).rest, least_batch_share * share);
  const double expected =
      std::max(candidates_per_row * missing * candidates_per_found_row(progress, share),
               progress.undecided_share * progress.kept.value_or(model.rows));
  return static_cast<size_t>(std::clamp(expected, 0.0, most_expected_candidates));
}

bool SearchPolicy::is_worth_witness_search(const SearchCounts& counts) const {
  return model.time_by_index(real(counts.passes), real(counts.candidates), 0) <
         witness_share_of_scan * model.time_from_table(0) + model.pass_time;
}

size_t SearchPolicy::shortlist_size(size_t last) const {
  if (last > 0) return shortlist_growth * last;
  return static_cast<size_t>(
      std::clamp(shortlist_per_row * wanted, least_shortlist, real(max_batch)));
}

bool SearchPolicy::is_worth_surveying(size_t shortlist, size_t rows) {
  return shortlist <= max_batch && real(shortlist) <= most_shortlist_share * real(rows);
}

size_t SearchPolicy::sort_bound() const {
  const double bound = wanted > 0 ? sort_bound_factor * wanted + sort_bound_slack
                                  : (has_limit ? unknown_sort_bound : 0);
  return bound < INT32_MAX / 2 ? static_cast<size_t>(bound) : 0;
}

bool SearchPolicy::is_too_small_to_search() const {
  return model.time_without_node(impossible, model.table_rows) < search_start_time;
}

// A threshold that keeps a share s has the table give wanted / s rows, and the index s ×
// table_rows. The sample has a few rows that pass where those are equal.
size_t SearchPolicy::threshold_samples(double table_rows, double wanted) {
  return static_cast<size_t>(sample_slack * std::sqrt(std::max(table_rows, 1.0) / wanted)) + 1;
}

std::optional<double> SearchPolicy::time_for_join_keys(double keys, double joined_rows,
                                                       bool are_sifted) const {
  const double seconds =
      keys * key_time + (are_sifted ? 0 : keys * lookup_time + joined_rows * listing_time);
  // Without them, each candidate is fetched and then looked up by the join.
  const double spared = candidates_per_row * wanted * (fetch_time + key_time + 2 * lookup_time);
  return seconds < spared ? std::optional(seconds) : std::nullopt;
}

// One search is never much slower than that plan, since it may take the same way.
bool SearchPolicy::searches_beat_pairs(const Filters& filters, double outer_rows,
                                       double listed) const {
  double matching = model.rows;
  for (const Filter& filter : filters.each) matching *= filter.planned_share;
  const double once = model.time_without_node(listed, 0);
  const double pairs = model.time_without_node(listed, matching) - once;
  const double search =
      search_start_time + Estimates(*this, filters, {}, Bias::likeliest).quickest().amount;
  return outer_rows < 2 || outer_rows * (search - pairs) <= (filters.listed ? 0 : once);
}

bool SearchPolicy::searches_beat_join(double each, size_t queries, double join_time) {
  return each * real(queries) <= join_time;
}

}  // namespace pgexact::cost
