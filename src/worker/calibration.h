// Measures what work costs on this host, in a backend and in the worker, for the cost model. Any of
// the worker's threads may call it, since it takes its turn in the device's queue.
#pragma once

#include "cost/cost_model.h"
#include "worker/device_queue.h"

namespace pgexact {

// Takes about half a second, during part of which the device's searches wait.
Costs measure_costs(DeviceQueue& queue);

}  // namespace pgexact
