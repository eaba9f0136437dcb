// What the steps of a search take, in seconds: rough figures for a current server with its data
// cached. The planner and the running scan both go by them.
#pragma once

#include <cstddef>

namespace pgexact::index {

inline constexpr double tuple_time = 5e-8;  // a row of a sequential scan; cpu_tuple_cost's unit
inline constexpr double start_time = 2e-5;
inline constexpr double fetch_time = 6e-7;  // a candidate's TID and its heap tuple

// With detoasting, for rows that are this share of their table's. A run of neighbours is quickest.
double distance_time(size_t dims, double share = 0);

// What PostgreSQL's own detoasting takes more, since it opens the TOAST table for each value.
double reopen_time(size_t dims);

// Wherever the pass would run now.
double pass_time(size_t pages, double rows);

}  // namespace pgexact::index
