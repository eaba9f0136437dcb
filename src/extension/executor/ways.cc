#include "extension/executor/ways.h"

#include <cmath>

extern "C" {
#include <optimizer/optimizer.h>
}

namespace pgexact::node {
namespace {

constexpr size_t draws_at_once = 8;
constexpr double draw_time = 1e-6;
// Trying a pass that takes less than this share of a table scan costs next to nothing.
constexpr double negligible = 0.05;

}  // namespace

Ways::Ways(ScanContext& scan)
    : scan_(scan),
      plan_(scan.plan),
      restriction_(scan.restriction),
      rows_(std::max(1.0, static_cast<double>(scan.open->reader.rows()))),
      table_rows_(std::max(plan_.table_rows, rows_)),
      pass_time_(expected_pass_time(scan.open->reader.pages(), rows_, plan_.surveys)),
      distance_time_(cost::distance_time(scan.open->reader.row_elements())),
      needed_(cost::candidates_per_row * (plan_.wanted > 0 ? plan_.wanted : cost::usual_limit)) {}

double Ways::share_of(size_t condition, int bias) const {
  const double planned =
      condition < plan_.conditions.size() ? plan_.conditions.at(condition).share : 1;
  const auto [tried, passed] = scan_.checks.tally(condition);
  if (tried == 0 && (bias == 0 || scan_.checks.draws() > 0)) return planned;
  const auto count = static_cast<double>(tried) + 1;
  const auto hits = static_cast<double>(passed);
  const double likeliest = passed == 0 ? std::min(planned, 0.7 / count) : (hits + planned) / count;
  return std::clamp(
      likeliest + bias * (1.5 * std::sqrt(hits) + (passed == 0 || bias > 0 ? 2 : 0)) / count,
      1 / rows_, 1.0);
}

Ways::Shares Ways::shares(int bias) const {
  Shares kept;
  for (size_t i = 0; i < scan_.checks.filter_count(); ++i) {
    const double share = share_of(i, bias);
    const bool is_in_bitmap = i < plan_.conditions.size() && plan_.conditions.at(i).is_in_bitmap;
    if (is_in_bitmap) kept.in_bitmap *= share;
    if (restriction_.is_listed(i)) continue;
    (restriction_.is_sifted(i) ? kept.sifted : kept.rest) *= share;
    if (!restriction_.is_sifted(i) && !is_in_bitmap) kept.beyond_bitmap *= share;
  }
  if (restriction_.listed()) kept.listed = std::min(1.0, restriction_.listed()->count / rows_);
  return kept;
}

double Ways::search_time(const Shares& kept) const {
  const double candidates = std::min(needed_ / kept.rest, rows_ * kept.sifted * kept.listed);
  // A large batch gains nothing from short codes, and often needs a second pass.
  const double passes = candidates > 2048 && kept.rest < 1 ? 3 : 1;
  return passes * pass_time_ * cost::restricted_pass_share(kept.sifted, kept.listed) +
         candidates * candidate_time() + std::min(needed_, candidates) * distance_time_;
}

double Ways::listing_time(const Shares& kept) const {
  const double listed = rows_ * kept.in_bitmap;
  const double direct = listed * candidate_time() + rows_ * kept.all() * distance_time_;
  const double masked =
      search_time({kept.sifted, std::min(kept.listed, kept.in_bitmap), kept.beyond_bitmap});
  return cost::search_start_time + listed * cost::listing_time +
         (can_search_ ? std::min(direct, masked) : direct);
}

std::optional<double> Ways::listing_time() const {
  return restriction_.can_list() ? std::optional(listing_time(shares(0))) : std::nullopt;
}

Estimate Ways::fallback(double verified) const {
  const size_t dims = scan_.open->reader.row_elements();
  const double own = cost::distance_time(dims, std::min(1.0, verified / rows_));
  const double plain = own + cost::reopen_time(dims);
  const double each = scan_.checks.has_other_distance() ? plain : own;
  const double filtering = cost::table_scan_time(table_rows_, plan_.table_pages, plan_.filter_time);
  Estimate best{Way::table, filtering + verified * each};
  const auto consider = [&](Way way, double seconds) {
    if (seconds < best.seconds) best = {way, seconds};
  };
  if (scan_.parallel && scan_.node.ss.ps.state->es_use_parallel_mode) {
    consider(Way::parallel, cost::parallel_time(filtering + verified * plain,
                                                plan_.parallel.workers, parallel_setup_cost));
  }
  if (const std::optional<ListedRows>& listed = restriction_.listed()) {
    consider(Way::listed,
             listed->count * candidate_time() + std::min(verified, listed->count) * each);
  }
  return best;
}

double Ways::time_of(Way way, const Shares& kept) const {
  if (way == Way::search) return search_time(kept);
  return way == Way::list ? listing_time(kept) : fallback(rows_ * kept.all()).seconds;
}

Estimate Ways::quickest(const Shares& kept) const {
  Estimate best = fallback(rows_ * kept.all());
  const double searching = search_time(kept);
  // A search can still fall back, and knows more by then.
  const bool is_cheap_to_try = best.way != Way::listed && pass_time_ < negligible * best.seconds;
  if (can_search_ && (searching <= best.seconds || is_cheap_to_try))
    best = {Way::search, searching};
  if (restriction_.can_list() && listing_time(kept) < best.seconds)
    best = {Way::list, listing_time(kept)};
  return best;
}

bool Ways::is_worth_drawing() const {
  const size_t draws = scan_.checks.draws();
  if (!scan_.checks.has_stable_filters() || restriction_.keeps_nothing() || restriction_.listed() ||
      static_cast<double>(draws) > rows_) {
    return false;
  }
  // A condition's other side may be known only once a row has met it.
  if (draws <= draws_at_once && restriction_.may_tighten()) return true;
  if (scan_.lists_at_once || (can_search_ && restriction_.sifts_all(scan_.checks.filter_count())))
    return false;
  const Estimate best = quickest(shares(0));
  double regret = 0;
  for (const Shares& kept : {shares(-1), shares(1)}) {
    regret = std::max(regret, time_of(best.way, kept) - quickest(kept).seconds);
  }
  // A search should know how large a batch to ask for.
  const double expected_hits = static_cast<double>(draws) * shares(0).rest;
  if (best.way == Way::search && !plan_.is_sure && expected_hits < 5 && draws < 8 * draws_at_once)
    return true;
  const double most = std::max((plan_.is_sure ? 16 : 128) * draw_time, negligible * best.seconds);
  return static_cast<double>(draws) * draw_time < std::min(regret / 4, most);
}

double Ways::rows_seen_to_pass(double allowance) {
  constexpr double most_draws = 128;
  const RowChecks& checks = scan_.checks;
  if (!checks.has_stable_filters()) return 0;
  while (static_cast<double>(checks.draws()) < std::min(allowance / draw_time, most_draws))
    draw(draws_at_once);
  const auto passed = static_cast<double>(checks.tally(checks.filter_count() - 1).passed);
  return rows_ * std::max(0.0, passed - 1) / static_cast<double>(checks.draws() + 1);
}

void Ways::draw(size_t count) {
  const index::IndexReader& index = scan_.open->reader;
  const size_t first = scan_.checks.count_draws(count);
  const auto slot_at = [&](size_t i) { return index.drawn_slot(first + i); };
  std::array<std::optional<ItemPointerData>, draws_at_once> tids;
  for (size_t i = 0; i < count; ++i) index.prefetch_tid(slot_at(i));
  for (size_t i = 0; i < count; ++i) tids.at(i) = index.tid_at(slot_at(i));
  scan_.rows->prefetch(tids);
  TupleTableSlot* row = scan_.node.ss.ss_ScanTupleSlot;
  for (const std::optional<ItemPointerData>& tid : tids) {
    if (tid && scan_.rows->fetch(*tid, scan_.snapshot(), row)) scan_.checks.try_drawn_row(row);
  }
}

Way Ways::choose(bool can_search) {
  can_search_ = can_search;
  const double for_keys =
      2 * plan_.join.seconds + std::max(pass_time_ / 2, cost::fallback_start_time);
  restriction_.update(for_keys);
  while (is_worth_drawing()) {
    check_interrupts();
    draw(scan_.checks.draws() == 0 && restriction_.may_tighten() ? 1 : draws_at_once);
    if (scan_.checks.draws() <= draws_at_once + 1) restriction_.update(for_keys);
  }
  if (restriction_.may_tighten())
    restriction_.update(std::max(for_keys, quickest(shares(0)).seconds));
  if (restriction_.keeps_nothing()) return Way::table;
  // With nothing to filter, the planner has chosen the search already.
  if (can_search && !restriction_.listed() && restriction_.sifts_all(scan_.checks.filter_count()))
    return Way::search;
  const Shares kept = shares(0);
  if (quickest(kept).way != Way::list) return quickest(kept).way;
  restriction_.list();
  // Searches for one outer row after another tend to be alike.
  scan_.lists_at_once =
      restriction_.listed()->count * cost::listing_time <
      search_time({kept.sifted, 1, restriction_.listed()->count / rows_ + 1 / rows_});
  return quickest(shares(0)).way;
}

}  // namespace pgexact::node
