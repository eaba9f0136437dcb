#include "extension/executor/batching/first_batches.h"

#include "extension/executor/batching/lookahead.h"

namespace pgexact::node {
namespace {

// The kept queries' values take no more memory than a default work_mem.
constexpr size_t most_kept_bytes = size_t{4} << 20;

std::string_view bytes_of(const SearchQuery& query) {
  const char* start = DatumGetPointer(query.plain);
  return {start, VARSIZE(start)};
}

}  // namespace

FirstBatches::FirstBatches(index::Passes& passes, Format format, Expr* query, PlanState& node)
    : passes_(passes),
      format_(format),
      executor_(node.state),
      parameters_(pg([&] { return pull_paramids(query); })),
      query_(query, node) {}

std::deque<FirstBatches::Kept>::const_iterator FirstBatches::find(const SearchQuery& query) const {
  return std::ranges::find(kept_, bytes_of(query), &Kept::value);
}

// Computes the query for each value that a look-ahead says one of its parameters will take.
void FirstBatches::keep_upcoming(size_t most) {
  const List* types = executor_->es_plannedstmt->paramExecTypes;
  // A statement's own parameters have such numbers too.
  for (int i = -1; (i = bms_next_member(parameters_, i)) >= 0 && i < list_length(types);) {
    ParamExecData& parameter = executor_->es_param_exec_vals[i];
    const ParamExecData current = parameter;
    if (current.isnull || current.execPlan != nullptr) continue;
    for (const NullableDatum& value : upcoming_after(current.value, list_nth_oid(types, i))) {
      if (kept_.size() >= most) break;
      parameter = {nullptr, value.value, value.isnull};
      const std::optional<NullableDatum> given = query_.compute(false);
      parameter = current;
      const OwnedContext memory;
      const InContext briefly(memory.get());
      if (const std::optional<SearchQuery> later =
              given ? passes_.read(*given, format_, false) : std::nullopt)
        kept_.push_back({std::string(bytes_of(*later)), passes_.begin(later->vectors)});
    }
    if (!kept_.empty()) return;
  }
}

index::QueryCursor FirstBatches::take(const SearchQuery& query, size_t expected,
                                      RecallTarget recall,
                                      const std::shared_ptr<const SieveMaker>& sieve,
                                      Placement& placement) {
  // A sieve that changes from one search to the next will change again.
  const bool sieve_changed = std::exchange(kept_sieve_, sieve) != sieve;
  if (sieve_changed) kept_.clear();
  if (std::exchange(has_searched_, true) && sieve_changed) group_size_ = 1;
  if (const auto found = find(query); found != kept_.end()) {
    kept_.erase(kept_.begin(), found);
    index::QueryCursor search = std::move(kept_.front().search);
    kept_.pop_front();
    group_size_ += cost::query_group_growth;
    placement.set_reason(kept_reason_);
    return search;
  }

  kept_.clear();
  const size_t most =
      std::min({std::exchange(group_size_, cost::first_query_group), passes_.most_queries(expected),
                1 + most_kept_bytes / bytes_of(query).size()});
  keep_upcoming(most - 1);
  std::vector<index::QueryCursor> searches{passes_.begin(query.vectors)};
  for (Kept& kept : kept_) searches.push_back(std::move(kept.search));
  for (index::QueryCursor& search : searches) {
    search.sieve = sieve;
    search.recall = recall;
  }
  passes_.advance(searches, expected, placement);
  for (size_t i = 0; i < kept_.size(); ++i) kept_[i].search = std::move(searches[i + 1]);
  kept_reason_ = placement.reason();
  return std::move(searches[0]);
}

}  // namespace pgexact::node
