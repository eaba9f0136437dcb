// What the steps of a search take, in seconds: rough figures for a current server with its data
// cached. The planner and the running scan both go by them.
#pragma once

#include <cstddef>

namespace pgexact::index {

inline constexpr double tuple_time = 5e-8;  // a row of a sequential scan; cpu_tuple_cost's unit
inline constexpr double start_time = 2e-5;
inline constexpr double fetch_time = 1e-6;  // a candidate's TID and its heap tuple
// How much longer a distance takes for rows that are not read in the table's order.
inline constexpr double random_order_factor = 1.5;

// With detoasting.
double distance_time(size_t dims);

// Wherever the pass would run now.
double pass_time(size_t pages, double rows);

}  // namespace pgexact::index
