// What passes, joins and other jobs take in the backend and in the worker, in seconds.
//
// The choice between the two goes by it, and so does the search model's time for a pass. Kernels'
// costs are measured on the host by the worker. No result depends on any of them.
#pragma once

#include "cost/search_model.h"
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

// Of work that takes one process so long, with the help of so many of PostgreSQL's workers.
// `setup_cost` is the planner's figure for launching them.
double parallel_time(double serial_time, size_t workers, double setup_cost);
double launch_time(double setup_cost);
// How many of them, up to `most`, would soonest end a pass that takes one process so long.
size_t pass_workers(double serial_time, size_t most, double setup_cost);

// For a byte of codes, on one core of a current server.
inline constexpr double usual_code_time = 6e-11;

// A measurement on a busy host or GPU can show any cost, and it is used long after the load has
// gone. So this holds the worker to `least_speedup` times a backend's speed, and to an idle host's
// delays.
Costs without_contention(Costs measured, double least_speedup);

// One pass over an index of this many pages and rows.
double backend_pass_time(const Costs& costs, size_t pages, double rows = 0);
// The same, to weigh against the fixed times of other plans. Those are an idle server's, so a
// measurement on a busy one must not make a pass look slower.
double planned_pass_time(Costs costs, size_t pages, double rows);
double worker_pass_time(const Costs& costs, size_t pages);
// Whether the worker's pass is faster by enough to be worth the device's memory.
bool worker_scans_faster(const Costs& costs, size_t pages);

// How many candidates to ask a pass for, after `last` were too few, for each of `queries` searches
// that expect to take `expected`. `last` is 0 for a first pass.
size_t batch_size(bool in_worker, size_t queries, size_t expected, size_t last);
// How few will do where each costs time, as with short codes. `last` is the last pass's such
// figure.
size_t enough_candidates(size_t expected, size_t last);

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
