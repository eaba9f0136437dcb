// Costs are estimated as times, and then put on the planner's scale.
//
// The planner charges other plans nothing for detoasting a vector, which is most of their time. So
// that the comparison comes out right, what they are spared is taken off this plan's cost.
#include <algorithm>

#include "core/costs.h"
#include "extension/index/methods.h"
#include "extension/index/pages.h"
#include "extension/settings.h"
#include "extension/shared_state.h"

extern "C" {
#include <access/heaptoast.h>
#include <nodes/pathnodes.h>
#include <optimizer/optimizer.h>
#include <utils/selfuncs.h>
}

namespace pgexact::index {
namespace {

// In seconds.
constexpr double tuple_time = 5e-8;  // what cpu_tuple_cost stands for
constexpr double start_time = 2e-5;
constexpr double key_time = 5e-9;
constexpr double fetch_time = 1e-6;
constexpr double detoast_time = 2.5e-6;
constexpr double byte_time = 2e-10;

constexpr double least_share = 0.02;

double distance_time(size_t dims) {
  const size_t bytes = Shape{Element::float32, dims}.row_bytes();
  return static_cast<double>(bytes) * byte_time +
         (bytes > TOAST_TUPLE_THRESHOLD ? detoast_time : 0);
}

double pass_time(const IndexOptInfo& index) {
  const double here = backend_scan_time(typical_costs, index.pages) + index.tuples * key_time;
  const WorkerInfo worker = worker_info();
  if (worker.state != WorkerState::ready || settings::offload == settings::offload_off) return here;
  return std::min(here, worker_scan_time(worker.status.costs, index.pages));
}

size_t dimensions_of(const IndexOptInfo& info) {
  if (info.hypothetical) return 0;
  Relation index = index_open(info.indexoid, NoLock);
  const size_t dims = index_entry(index, [&] { return read_meta(index).dims(); });
  index_close(index, NoLock);
  return dims;
}

// How much of the scan the query is expected to read.
double fraction_read(const PlannerInfo& root, double rows) {
  if (root.tuple_fraction <= 0) return 1;
  return root.tuple_fraction < 1 ? root.tuple_fraction : std::min(1.0, root.tuple_fraction / rows);
}

}  // namespace

void estimate_cost(PlannerInfo* root, IndexPath* path, double /*loops*/, Cost* startup, Cost* total,
                   Selectivity* selectivity, double* correlation, double* pages) {
  const IndexOptInfo& index = *path->indexinfo;
  *selectivity = clauselist_selectivity(root, add_predicate_to_index_quals(path->indexinfo, NIL),
                                        static_cast<int>(index.rel->relid), JOIN_INNER, nullptr);
  *correlation = 0;
  *pages = index.pages;
  if (path->indexorderbys == NIL) {
    // Worse than a sequential scan, even a disabled one. Infinity would turn into NaN.
    *startup = *total = 1e30;
    compat::disable_twice(path->path);
    return;
  }
  const double distance = distance_time(dimensions_of(index));
  const double first = start_time + pass_time(index);
  const double rest = index.tuples * (fetch_time + distance);
  const double rows = std::max(1.0, index.rel->rows);
  const double expected = first + fraction_read(*root, rows) * rest;
  const double share = std::max(least_share, 1 - rows * distance / expected);
  const double scale = share * cpu_tuple_cost / tuple_time;
  *startup = first * scale;
  *total = (first + rest) * scale;
}

}  // namespace pgexact::index
