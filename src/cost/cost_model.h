// The one cost model: what each step of a search or a join takes, in seconds.
//
// The planner, a running search and the choice between backend and worker all go by it. Kernels'
// costs are measured on the host by the worker; PostgreSQL's are typical figures for a current
// server with its data cached. No result depends on any of them.
#pragma once

#include "jobs/job.h"

namespace pgexact {

struct DeviceCosts {
  double job;    // to run the smallest job
  double load;   // an element written and coded
  double coded;  // a pair-dimension of a join that screens with codes
  double full;   // a pair-dimension of a join without codes
  double dense;  // a pair-dimension of a matrix of values
  double pass;   // the smallest pass over an index
  double code;   // a byte of codes in a pass
  double edge;   // of a graph whose levels are found; 0 if the device has no kernel for that
};

// All zero until a worker has measured them.
struct Costs {
  DeviceCosts backend;
  DeviceCosts worker;
  double round_trip;  // a request and its reply
  double copy;        // a byte into or out of the shared area

  bool measured() const { return round_trip > 0; }
};

namespace cost {

inline constexpr double tuple_time = 5e-8;     // a row of a sequential scan; cpu_tuple_cost's unit
inline constexpr double fetch_time = 6e-7;     // a candidate's TID and its heap tuple
inline constexpr double listing_time = 7e-8;   // a TID that another index puts in a bitmap
inline constexpr double key_time = 1.5e-7;     // a row of a join's other side
inline constexpr double lookup_time = 1.5e-6;  // a key in a b-tree
inline constexpr double survey_time = 2e-7;  // a row's heap tuple in turn, and bounds on its score
inline constexpr double search_start_time = 2e-5;
inline constexpr double node_start_time = 8e-5;  // planning a scan node, and its first search
// Starting a sequential scan and a sort, which is also the least saving that is worth a fallback.
inline constexpr double fallback_start_time = 1e-4;

// Defaults for when neither the query nor the statistics give a figure.
inline constexpr double usual_limit = 10;
inline constexpr double candidates_per_row = 2;        // verified for each that is returned
inline constexpr double threshold_selectivity = 0.01;  // thresholds seldom keep many rows
inline constexpr double unknown_filter_selectivity = 0.1;
inline constexpr double unknown_limit_sort_rows = 4096;  // for a fallback's bounded sort

// Detoasting a vector and computing its distance, when the query reads `share` of the table's rows.
// A larger share is cheaper per row, since the rows lie closer together.
double distance_time(size_t dims, double share = 0);
// What PostgreSQL's own detoasting adds to that, since it opens the TOAST table for each value.
double reopen_time(size_t dims);

// Reading and filtering every row of a table.
double table_scan_time(double rows, double pages, double filter_time);
// Of work that takes one process so long, with the help of so many of PostgreSQL's workers.
// `setup_cost` is the planner's figure for launching them.
double parallel_time(double serial_time, size_t workers, double setup_cost);
double launch_time(double setup_cost);
// How many of them, up to `most`, would soonest end a pass that takes one process so long.
size_t pass_workers(double serial_time, size_t most, double setup_cost);

// How much of a pass's time remains if a sieve keeps these shares of the slots, by their filter
// columns and by their TIDs.
double restricted_pass_share(double sifted, double listed);

// One pass over an index of this many pages and rows.
double backend_pass_time(const Costs& costs, size_t pages, double rows = 0);
double worker_pass_time(const Costs& costs, size_t pages);
// Whether the worker's pass is faster by enough to be worth the device's memory.
bool worker_scans_faster(const Costs& costs, size_t pages);

// How many candidates to ask a pass for, after `last` were too few, for each of `queries` searches
// that expect to take `expected`. `last` is 0 for a first pass.
size_t batch_size(bool in_worker, size_t queries, size_t expected, size_t last);
// How few will do where each costs time, as with short codes. `last` is the last pass's such
// figure.
size_t enough_candidates(size_t expected, size_t last);

// Starting a search and verifying its rows, without its passes. Its filters keep this share.
double search_time(size_t k, size_t dims, double share);
// Reading so many of a table's vectors, and joining these queries with them.
double table_join_time(const Costs& costs, bool has_worker, size_t queries, double rows,
                       size_t dims);

// Whether a job would finish sooner in the worker. Each query meets `rows` rows, as far as is
// known. With `streaming`, the worker computes while the backend reads more.
bool worker_joins_faster(const Costs& costs, const JobSpec& spec, size_t rows, bool streaming);
// The same for finding a graph's levels, and for moving machines by so many steps each.
bool worker_finds_levels_faster(const Costs& costs, size_t edges);
bool worker_moves_faster(const Costs& costs, size_t machines, size_t steps, size_t transitions);

}  // namespace cost
}  // namespace pgexact
