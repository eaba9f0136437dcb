#include "cost/search_model.h"

#include "cost/cost_model.h"

namespace pgexact::cost {
namespace {

bool is_out_of_line(size_t dims) { return dims * sizeof(float) > toast_threshold; }

double verifying_time(const SearchModel& model, double verified) {
  return verified * distance_time(model.dims, std::min(1.0, verified / model.rows));
}

double reopening_time(const SearchModel& model, double verified) {
  return is_out_of_line(model.dims) ? verified * reopen_time : 0;
}

}  // namespace

double distance_time(size_t dims, double share) {
  return call_time + static_cast<double>(dims * sizeof(float)) * byte_time +
         (is_out_of_line(dims) ? detoast_time + (1 - share) * seek_time : 0);
}

double SearchModel::time_by_index(double passes, double candidates, double verified) const {
  const double misses = uncached_fetch_time * std::min(1.0, table_pages / uncached_pages);
  return passes * pass_time + candidates * (fetch_time + misses + filter_time) +
         verified * distance_time(dims);
}

double SearchModel::time_from_listed_rows(double listed, double verified) const {
  return time_by_index(0, listed, 0) + verifying_time(*this, std::min(listed, verified));
}

double SearchModel::time_from_table(double verified) const {
  return table_rows * (tuple_time + filter_time) + table_pages * page_time +
         verifying_time(*this, verified);
}

double SearchModel::time_in_parallel(double verified) const {
  return parallel_time(time_from_table(verified) + reopening_time(*this, verified),
                       parallel_workers, parallel_setup_cost);
}

double SearchModel::time_without_node(double listed, double verified) const {
  return std::min(time_from_listed_rows(listed, verified), time_from_table(verified)) +
         reopening_time(*this, verified);
}

}  // namespace pgexact::cost
