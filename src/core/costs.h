// What work costs on a device, measured, and the one rule that places it.
#pragma once

#include "core/device.h"
#include "core/job.h"

namespace pgexact {

// In seconds.
struct DeviceCosts {
  double job;    // to run the smallest job
  double load;   // an element written and coded
  double coded;  // a pair-dimension of a coded search
  double full;   // a pair-dimension of a search without codes
  double dense;  // a pair-dimension of a matrix of values
};

struct Costs {
  DeviceCosts backend;
  DeviceCosts worker;
  double round_trip;  // a request and its reply
  double copy;        // a byte into or out of the segment
};

// Takes a few tens of milliseconds.
DeviceCosts measure_device(Device& device);
double measure_copy();

// `rows` counts the candidates known so far. With `streaming`, more are still being read, and the
// worker computes while the backend reads them.
bool worker_is_faster(const Costs& costs, const JobSpec& spec, size_t rows, bool streaming);

}  // namespace pgexact
