// The one model of a search's time, in seconds, by each way of running it.
//
// The planner, the access method, the scan node and the table functions all estimate with it. It
// holds no pointer, so that it can travel in a plan.
#pragma once

#include "cost/search_constants.h"

namespace pgexact::cost {

// Detoasting a vector and computing its distance, when the query reads `share` of the table's rows.
// A larger share is cheaper per row, since the rows lie closer together.
double distance_time(size_t dims, double share = 0);

struct SearchModel {
  // A search of the index that makes so many passes, tests the filters on so many candidates, and
  // computes so many distances.
  double time_by_index(double passes, double candidates, double verified) const;
  // The same until its first candidate.
  double time_to_start() const { return search_start_time + time_by_index(1, 0, 0); }

  // The other ways, if they compute so many distances.
  double time_from_listed_rows(double listed, double verified) const;
  double time_from_table(double verified) const;
  double time_in_parallel(double verified) const;
  // PostgreSQL's own plan, if it has no more than `listed` rows to filter.
  double time_without_node(double listed, double verified) const;

  size_t dims = 0;  // of a row, over all its vectors
  double rows = 1;  // in the index
  double table_rows = 1;
  double table_pages = 1;
  double filter_time = 0;       // for each row
  double pass_time = 0;         // of one pass or survey over all rows
  size_t parallel_workers = 0;  // 0 if there is no parallel plan
  double parallel_setup_cost = 0;
};

}  // namespace pgexact::cost
