#include "extension/offload/current_costs.h"

#include <algorithm>

#include "cost/cost_model.h"
#include "extension/offload/settings.h"
#include "extension/offload/shared_state.h"
#include "extension/pg/base.h"

extern "C" {
#include <access/heaptoast.h>
}

namespace pgexact::index {
namespace {

size_t bytes_of(size_t dims) { return Shape{Element::float32, dims}.row_bytes(); }
bool is_out_of_line(size_t dims) { return bytes_of(dims) > TOAST_TUPLE_THRESHOLD; }

}  // namespace

double reopen_time(size_t dims) { return is_out_of_line(dims) ? 3e-6 : 0; }

double distance_time(size_t dims, double share) {
  constexpr double call_time = 5e-8;
  constexpr double detoast_time = 2.5e-6;
  constexpr double seek_time = 3e-6;
  constexpr double byte_time = 2e-10;
  return call_time + static_cast<double>(bytes_of(dims)) * byte_time +
         (is_out_of_line(dims) ? detoast_time + (1 - share) * seek_time : 0);
}

double pass_time(size_t pages, double rows) {
  constexpr double key_time = 5e-9;
  const double here = backend_scan_time(typical_costs, pages) + rows * key_time;
  const WorkerInfo worker = worker_info();
  if (worker.state != WorkerState::ready || settings::offload == settings::offload_off) return here;
  return std::min(here, worker_scan_time(worker.status.costs, pages));
}

}  // namespace pgexact::index
