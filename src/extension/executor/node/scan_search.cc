#include "extension/executor/node/scan_search.h"

#include "extension/executor/ways/filtering_way.h"
#include "extension/index/storage/usage.h"
#include "extension/offload/settings.h"

namespace pgexact::node {
namespace {

// The plan's policy, with the figures that hold now.
cost::SearchPolicy current_policy(const ScanParts& parts) {
  const index::IndexReader& index = parts.open->reader;
  cost::SearchPolicy policy = parts.plan.policy;
  cost::SearchModel& model = policy.model;
  model.dims = index.row_elements();
  model.rows = std::max(1.0, static_cast<double>(index.rows()));
  model.table_rows = std::max(model.table_rows, model.rows);
  model.pass_time = expected_pass_time(index.pages(), model.rows, parts.plan.surveys);
  model.parallel_setup_cost = parallel_setup_cost;
  if (!parts.node.ss.ps.state->es_use_parallel_mode) model.parallel_workers = 0;
  policy.forced = static_cast<cost::ForcedWay>(settings::debug_way);
  return policy;
}

}  // namespace

ScanSearch::ScanSearch(ScanParts& parts)
    : parts_(parts),
      plan_(parts.plan),
      rows_{parts.index, parts.table, parts.checks, &parts.scores, parts.ranking},
      chooser_{current_policy(parts), parts.restriction, parts.open->reader, parts.table},
      next_alternative_(parts.alternatives.begin()),
      needs_order_(plan_.key_count > 0) {
  read_limit();
  parts.restriction.begin_search();
  cost::Progress start{.can_use_index = !plan_.wants_all};
  cost::Step way = chooser_.choose(start);
  if (parts.restriction.keeps_nothing() || !compute_query()) return;
  if (next_alternative_ != parts.alternatives.end()) rows_.scores = &next_alternative_++->scores;
  if (way == cost::Step::by_index && !query_) way = chooser_.choose_without_index();
  way_ = make_way(way);
}

// The planner only guesses a LIMIT that is a parameter.
void ScanSearch::read_limit() {
  const std::optional<NullableDatum> limit =
      parts_.limit ? parts_.limit->compute(false) : std::nullopt;
  const int64 rows = limit && !limit->isnull ? DatumGetInt64(limit->value) : 0;
  if (rows <= 0) return;
  chooser_.policy.wanted = static_cast<double>(rows);
  if (std::cmp_less_equal(rows, max_batch) && !stores_rows(*parts_.node.ss.ps.state))
    recall_ = {parts_.recall, static_cast<uint64_t>(rows)};
}

// Without the index, the query is computed only for a row that reaches it. If that cannot be
// forestalled, each such row computes it. False if no row passes the filters.
bool ScanSearch::compute_query() {
  RowChecks& checks = parts_.checks;
  const bool is_safe = plan_.query_is_sure || is_evaluated(parts_.node.ss.ps.state, checks.query());
  std::optional<NullableDatum> value =
      is_safe ? checks.evaluate_query() : parts_.early_query.compute(false);
  if (!value && !parts_.early_query.has_failed() && !plan_.call_is_guarded) {
    if (!checks.filters_are_volatile() &&
        !some_row_passes(rows_, chooser_, parts_.open->passes, placement_)) {
      return false;
    }
    value = checks.evaluate_query();
  }
  if (value && !value->isnull) {
    query_ = parts_.open->first_batches.read(*value);
    value->value = query_
                       ? query_->plain
                       : pg([&] { return PointerGetDatum(PG_DETOAST_DATUM_COPY(value->value)); });
  }
  checks.set_query(value);
  // Under a NULL query every row ties.
  if (value && value->isnull && plan_.key_count == 1 && !plan_.surveys) needs_order_ = false;
  return true;
}

std::unique_ptr<Way> ScanSearch::make_way(cost::Step way) {
  if (parts_.restriction.keeps_nothing()) return nullptr;
  is_by_index_ = way == cost::Step::by_index;
  if (is_by_index_) return make_way_by_index();
  // A bounded sort may have to be repeated, which a volatile filter would notice.
  const Sorting sorting{needs_order_,
                        rows_.checks.filters_are_volatile() ? 0 : chooser_.policy.sort_bound()};
  if (way == cost::Step::from_listed_rows)
    return from_listed_rows(rows_, sorting, *parts_.restriction.listed());
  // A parallel plan starts by running its subqueries, even those that no row needs.
  const bool is_parallel = way == cost::Step::in_parallel && !pg([&] {
                             const EState* executor = parts_.node.ss.ps.state;
                             return awaits_subquery(executor, parts_.scan.scan.plan.qual) ||
                                    awaits_subquery(executor, parts_.scan.custom_exprs);
                           });
  return is_parallel ? in_parallel(rows_, sorting, *parts_.parallel)
                     : from_table(rows_, sorting, parts_.restriction);
}

std::unique_ptr<Way> ScanSearch::make_way_by_index() {
  OpenIndex& index = *parts_.open;
  rows_.scores->begin_search(query_->plain);
  if (!plan_.surveys)
    return by_passes(rows_, chooser_, index.first_batches, *query_, recall_, placement_);
  placement_.set_reason(Reason::survey);
  index::QueryCursor cursor = index.passes.begin(query_->vectors);
  cursor.sieve = parts_.restriction.sieve();
  return by_survey(rows_, chooser_,
                   {index.passes, std::move(cursor), parts_.table, parts_.checks, parts_.scores,
                    parts_.second_index ? &*parts_.second_index : nullptr,
                    !plan_.feeds_join && !parts_.checks.has_later_conditions()},
                   parts_.groups ? &*parts_.groups : nullptr);
}

// Returns the way to go on, if an OR has another threshold. A way without the index serves them
// all.
std::optional<cost::Step> ScanSearch::take_next_alternative() {
  if (!is_by_index_ || next_alternative_ == parts_.alternatives.end()) return {};
  Alternative& alternative = *next_alternative_++;
  rows_.scores = &alternative.scores;
  rows_.done_before.resize(rows_.done.size());
  std::ranges::transform(rows_.done, rows_.done_before.begin(), number_of);
  std::ranges::sort(rows_.done_before);
  const std::optional<NullableDatum> value = alternative.query.compute(false);
  const std::optional<SearchQuery> query =
      value ? parts_.open->first_batches.read(*value) : std::nullopt;
  if (!query) return chooser_.choose_without_index();
  query_ = query;
  return cost::Step::by_index;
}

std::optional<Hit> ScanSearch::next() {
  const std::optional<Hit> hit = way_ ? way_->next() : std::nullopt;
  std::optional<cost::Step> other = way_ && !hit ? way_->successor() : std::nullopt;
  if (way_ && !hit && !other) other = take_next_alternative();
  if (other) {
    way_->add_to(parts_.counts);
    way_ = make_way(*other);
    return next();
  }
  parts_.open->reader.check_snapshot_age(parts_.table.snapshot());
  return hit;
}

void ScanSearch::add_to(ScanCounts& counts) const {
  if (way_) way_->add_to(counts);
  ++counts.searches[static_cast<size_t>(placement_.reason())];
  counts.verified += rows_.verified;
  counts.pass_workers += placement_.parallel_workers;
  counts.recent_slots += placement_.recent_slots;
  counts.short_codes += placement_.short_codes;
  counts.worker_seconds += placement_.worker_seconds();
  if (const std::optional<ListedRows>& listed = parts_.restriction.listed())
    counts.listed = counts.listed.value_or(0) + static_cast<uint64_t>(listed->count);
}

void ScanSearch::close() {
  add_to(parts_.counts);
  counters(Operation::index_scan).rows_verified += rows_.verified;
  pg([&] { index::count_verified(parts_.index, rows_.verified); });
  if (way_) way_->close();
  parts_.ranking.clear();
}

}  // namespace pgexact::node
