// The cost of a plain index scan: estimated as a time, and then put on the planner's scale.
//
// The planner charges other plans nothing for detoasting a vector, which is most of their time. To
// keep the comparison fair, that uncharged time is subtracted from this plan's cost.
#include <algorithm>

#include "extension/expressions/early_evaluation.h"
#include "extension/index/am/methods.h"
#include "extension/index/storage/index_reader.h"
#include "extension/offload/placement.h"
#include "extension/offload/settings.h"

namespace pgexact::index {
namespace {

// The subtraction always leaves this share of the cost.
constexpr double least_share = 0.02;

// How much of the scan the query is expected to read.
double fraction_read(const PlannerInfo& root, double rows) {
  if (root.tuple_fraction <= 0) return 1;
  return root.tuple_fraction < 1 ? root.tuple_fraction : std::min(1.0, root.tuple_fraction / rows);
}

// PostgreSQL's own index scan would evaluate a second copy of a SubPlan.
bool may_use_stale_subplan(const PlannerInfo* root, const IndexPath& path) {
  return !is_repeatable(path.indexorderbys) ||
         children_share_hashed_subplan(root, path.indexinfo->rel);
}

}  // namespace

bool is_exact_index(const IndexOptInfo& info) {
  // Some versions declare the field with no parameters.
  using Any = void (*)();
  return reinterpret_cast<Any>(info.amcostestimate) == reinterpret_cast<Any>(estimate_cost);
}

Outline outline_of(const IndexOptInfo& info) {
  if (info.hypothetical) return {};
  Relation index = index_open(info.indexoid, NoLock);
  const Outline outline = index_entry(index, [&] {
    const IndexReader reader(index);
    return Outline{reader.metric(), reader.row_elements(), reader.version()};
  });
  index_close(index, NoLock);
  return outline;
}

void estimate_cost(PlannerInfo* root, IndexPath* path, double /*loops*/, Cost* startup, Cost* total,
                   Selectivity* selectivity, double* correlation, double* pages) {
  const IndexOptInfo& index = *path->indexinfo;
  *selectivity = clauselist_selectivity(root, add_predicate_to_index_quals(path->indexinfo, NIL),
                                        static_cast<int>(index.rel->relid), JOIN_INNER, nullptr);
  *correlation = 0;
  *pages = index.pages;
  // The scan node does all that this path can, and is never much slower than no index.
  if (path->indexorderbys == NIL || settings::scan_node || may_use_stale_subplan(root, *path)) {
    // Worse than a sequential scan, even a disabled one. Infinity would turn into NaN.
    *startup = *total = 1e30;
    compat::disable_twice(path->path);
    return;
  }
  const cost::SearchModel model{.dims = outline_of(index).row_elements,
                                .rows = std::max(1.0, index.tuples),
                                .pass_time = expected_pass_time(index.pages, index.tuples)};
  const double first = model.time_to_start();
  const double rest = model.time_by_index(0, model.rows, model.rows);
  const double rows = std::max(1.0, index.rel->rows);
  const double expected = first + fraction_read(*root, rows) * rest;
  const double uncharged = rows * cost::distance_time(model.dims, std::min(1.0, rows / model.rows));
  const double share = std::max(least_share, 1 - uncharged / expected);
  const double scale = share * cpu_tuple_cost / cost::tuple_time;
  *startup = first * scale;
  *total = (first + rest) * scale;
}

}  // namespace pgexact::index
