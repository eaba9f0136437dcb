// What work costs on a device, measured, and the one rule that places it.
#pragma once

#include "device/device.h"
#include "jobs/job.h"

namespace pgexact {

// In seconds.
struct DeviceCosts {
  double job;    // to run the smallest job
  double load;   // an element written and coded
  double coded;  // a pair-dimension of a coded search
  double full;   // a pair-dimension of a search without codes
  double dense;  // a pair-dimension of a matrix of values
  double pass;   // the smallest pass over an index
  double code;   // a byte of codes in a pass
};

struct Costs {
  DeviceCosts backend;
  DeviceCosts worker;
  double round_trip;  // a request and its reply
  double copy;        // a byte into or out of the segment
};

// Takes a few tenths of a second.
DeviceCosts measure_device(Device& device);
double measure_copy();

// `rows` counts those that each query meets, as far as is known. With `streaming`, more are still
// being read, and the worker computes while the backend reads them.
bool worker_is_faster(const Costs& costs, const JobSpec& spec, size_t rows, bool streaming);

// The time to find the candidates among an index's pages, in the backend and in the worker.
double backend_scan_time(const Costs& costs, size_t pages);
double worker_scan_time(const Costs& costs, size_t pages);

// By enough to be worth the device's memory.
inline bool worker_scans_faster(const Costs& costs, size_t pages) {
  return worker_scan_time(costs, pages) < 0.8 * backend_scan_time(costs, pages);
}

// For planning where no worker has measured: one core of a current server.
inline constexpr Costs typical_costs{{0, 0, 0, 0, 0, 0, 6e-11}, {}, 0, 0};

}  // namespace pgexact
