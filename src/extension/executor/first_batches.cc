#include "extension/executor/first_batches.h"

#include <algorithm>

namespace pgexact::node {
namespace {

constexpr size_t most_kept_bytes = size_t{4} << 20;

std::string_view bytes_of(const SearchQuery& query) {
  const char* start = DatumGetPointer(query.plain);
  return {start, VARSIZE(start)};
}

}  // namespace

std::deque<FirstBatches::Kept>::const_iterator FirstBatches::find(const SearchQuery& query) const {
  return std::ranges::find(kept_, bytes_of(query), &Kept::value);
}

index::QueryCursor FirstBatches::take(const SearchQuery& query, QueryForecast& forecast,
                                      size_t expected,
                                      const std::shared_ptr<const SieveMaker>& sieve,
                                      Placement& placement) {
  // A sieve that changes from one search to the next will change again.
  const bool sieve_changed = std::exchange(kept_sieve_, sieve) != sieve;
  if (sieve_changed) kept_.clear();
  if (std::exchange(has_searched_, true) && sieve_changed) most_ahead_ = 1;
  if (const auto found = find(query); found != kept_.end()) {
    kept_.erase(kept_.begin(), found);
    index::QueryCursor search = std::move(kept_.front().search);
    kept_.pop_front();
    most_ahead_ += 4;
    placement.set_reason(kept_reason_);
    return search;
  }

  kept_.clear();
  const size_t most = std::min({std::exchange(most_ahead_, 16), passes_.most_queries(expected),
                                most_kept_bytes / bytes_of(query).size()});
  std::vector<index::QueryCursor> searches{passes_.begin(query.vectors)};
  searches[0].sieve = sieve;
  std::vector<std::string> values;
  for (const NullableDatum& value : forecast.upcoming_values()) {
    if (searches.size() >= most) break;
    const std::optional<NullableDatum> given = forecast.query_for(value);
    const OwnedContext memory;
    const InContext briefly(memory.get());
    if (const std::optional<SearchQuery> later = given ? read(*given) : std::nullopt) {
      values.emplace_back(bytes_of(*later));
      searches.emplace_back(passes_.begin(later->vectors)).sieve = sieve;
    }
  }
  passes_.advance(searches, expected, placement);
  for (size_t i = 0; i < values.size(); ++i) {
    kept_.push_back({std::move(values[i]), std::move(searches[i + 1])});
  }
  kept_reason_ = placement.reason();
  return std::move(searches[0]);
}

}  // namespace pgexact::node
