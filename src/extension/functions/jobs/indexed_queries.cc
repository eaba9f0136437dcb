#include "extension/functions/jobs/indexed_queries.h"

#include "cost/search_policy.h"
#include "extension/offload/placement.h"
#include "extension/offload/settings.h"

namespace pgexact {
namespace {

// Of one group's queries, which are copied to the memory that parallel workers share.
constexpr size_t most_group_bytes = size_t{16} << 20;
// After so many, the searches are timed against a join again.
constexpr size_t most_group_queries = 16'384;

}  // namespace

void IndexedQueries::for_each(const Visit& visit) {
  Query* search = nullptr;
  if (search_.k <= most_searched_pairs && is_dense(element()))
    search = pg([&] { return search_query(search_, key_type_.oid()); });
  bool holds_all = search != nullptr;
  queries_.for_each([&](Datum key, const Vector& vector) {
    if (holds_all && hold(key, vector)) return;
    if (std::exchange(holds_all, false)) release(visit);
    visit(key, vector);
  });
  if (holds_all && held_) search_index(search);
  release(visit);
}

// The join has the last word on a query that is out of the ordinary.
bool IndexedQueries::hold(Datum key, const Vector& vector) {
  const double largest = max_magnitude(vector);
  if (largest == 0 && search_.metric == Metric::cosine && held_ &&
      held_->rows().shape.dims == vector.shape.dims)
    return true;
  const Shape shape{element(), vector.shape.dims};
  if (!held_) held_.emplace(shape, batch_memory() / shape.row_bytes());
  const bool is_moderate =
      largest < 1e12 && (largest > 1e-12 || (largest == 0 && search_.metric != Metric::cosine));
  if (held_->full() || held_->rows().shape.dims != shape.dims || !is_moderate) return false;
  vector.store_as(shape.element, held_->extend(1));
  keys_.add(key);
  return true;
}

void IndexedQueries::search_index(Query* search) {
  const Rows queries = held_->rows();
  IndexSearchPlan plan(search_, search, key_type_);
  // A group's searches share their passes, so the first estimate leaves those out.
  const cost::SearchModel model{.dims = queries.shape.dims};
  const double verified = cost::candidates_per_row * static_cast<double>(search_.k);
  double each =
      model.time_to_start() + model.time_by_index(0, verified / plan.matching_share(), verified);
  const bool is_forced = settings::debug_way == static_cast<int>(cost::ForcedWay::index);
  double serial_each = 0;  // as measured with no parallel workers
  for (size_t group = cost::first_query_group;
       plan.dims() == queries.shape.dims && answered_ < queries.count;
       group *= cost::query_group_growth) {
    // A larger group may start parallel workers, so the time is now taken as known.
    const bool is_serial = group <= ipc::max_scan_queries;
    const size_t left = queries.count - answered_;
    const double join_time = expected_join_time(left, plan.matching_rows(), queries.shape.dims);
    if (!is_forced && !cost::SearchPolicy::searches_beat_join(each, left, join_time)) break;
    const size_t most = std::min(is_serial ? group : most_group_queries,
                                 most_group_bytes / queries.shape.row_bytes());
    const Range range{answered_,
                      is_serial ? std::min(left, most) : divide_up(left, divide_up(left, most))};
    std::vector<Datum> keys(range.count);
    for (size_t i = 0; i < keys.size(); ++i) keys[i] = keys_[range.first + i];
    std::vector<int32> ranks(range.count);
    const Stopwatch searching;
    const size_t answered = plan.run(queries.slice(range), keys, serial_each,
                                     [&](size_t query, Datum key, double distance) {
                                       emit_(keys[query], key, ++ranks[query], distance);
                                     });
    answered_ += answered;
    if (answered < range.count) break;
    each = searching.seconds() / static_cast<double>(range.count);
    if (is_serial) serial_each = each;
    group = std::min(group, most_group_queries);
  }
}

void IndexedQueries::release(const Visit& visit) {
  if (!held_) return;
  for (size_t i = answered_; i < held_->size(); ++i) {
    check_interrupts();
    visit(keys_[i], held_->rows()[i]);
  }
  held_.reset();
  keys_.clear();
}

}  // namespace pgexact
