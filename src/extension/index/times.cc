#include "extension/index/times.h"

#include <algorithm>

#include "core/costs.h"
#include "extension/pg.h"
#include "extension/settings.h"
#include "extension/shared_state.h"

extern "C" {
#include <access/heaptoast.h>
}

namespace pgexact::index {

double distance_time(size_t dims) {
  constexpr double call_time = 5e-8;
  constexpr double detoast_time = 2.5e-6;
  constexpr double byte_time = 2e-10;
  const size_t bytes = Shape{Element::float32, dims}.row_bytes();
  return call_time + static_cast<double>(bytes) * byte_time +
         (bytes > TOAST_TUPLE_THRESHOLD ? detoast_time : 0);
}

double pass_time(size_t pages, double rows) {
  constexpr double key_time = 5e-9;
  const double here = backend_scan_time(typical_costs, pages) + rows * key_time;
  const WorkerInfo worker = worker_info();
  if (worker.state != WorkerState::ready || settings::offload == settings::offload_off) return here;
  return std::min(here, worker_scan_time(worker.status.costs, pages));
}

}  // namespace pgexact::index
