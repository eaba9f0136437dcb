// The ways to get one search's rows, behind one interface. Each is in a file of its name.
//
// A search begins with the way that the policy chooses. One that uses the index may give up at any
// point, and name a way that does not. That one takes over the rows that are queued and skips those
// that are done, so no row is returned twice and no volatile filter runs twice for a row.
//
// Every reference that a way is given must outlive it.
#pragma once

#include "extension/executor/batching/first_batches.h"
#include "extension/executor/conditions/restriction.h"
#include "extension/executor/node/scan_counts.h"
#include "extension/executor/scores/survey.h"

namespace pgexact::node {

using index::Hit;

class Way {
 public:
  virtual ~Way() = default;

  // The next row. Empty at the end, or when the way gives up.
  virtual std::optional<Hit> next() = 0;
  // The way that must go on, if this one has given up.
  virtual std::optional<cost::Step> successor() const { return {}; }
  // Adds its work so far.
  virtual void add_to(ScanCounts& counts) const = 0;
  // Call at the end. After an error, the abort cleans up.
  virtual void close() {}
};

// What the ways of one search share: the rows, the tests of them, and the results so far.
struct SearchRows {
  // For a candidate of the index: whether it is visible and passes the filters.
  bool fetch_candidate(ItemPointerData tid);
  // These verify the row that has just passed the filters, as RowChecks::verify() does.
  TupleTableSlot* verify_candidate();
  TupleTableSlot* verify() {
    ++verified;
    return checks.verify();
  }
  // For each row that a way returns, if it or its successor may start again.
  std::optional<Hit> mark_done(std::optional<Hit> hit) {
    if (hit) done.push_back(hit->tid);
    return hit;
  }

  Relation index;
  ScannedTable& table;
  RowChecks& checks;
  SearchScores* scores;
  index::Ranking& ranking;
  std::vector<ItemPointerData> done{};  // returned, or rejected by a volatile condition
  std::vector<uint64_t> done_before{};  // sorted: by the searches for an OR's earlier thresholds
  size_t verified = 0;
};

// Carries out the policy's decisions for one search, until that names a way.
struct WayChooser {
  // If the passes' restriction changes meanwhile, it notes that in `progress`.
  cost::Step choose(cost::Progress& progress) const;
  cost::Step choose_without_index() const;
  // Runs the filters on so many more random rows, at most cost::sample_group.
  void sample(size_t count) const;

  cost::SearchPolicy policy;
  Restriction& restriction;
  const index::IndexReader& index;
  ScannedTable& table;
};

// Takes the index's rows in the order of their bounds, from passes over its codes.
std::unique_ptr<Way> by_passes(SearchRows& rows, const WayChooser& chooser, FirstBatches& batches,
                               const SearchQuery& query, RecallTarget recall, Placement& placement);

// Bounds every row's score, and verifies the rows that may be first overall or in their group.
std::unique_ptr<Way> by_survey(SearchRows& rows, const WayChooser& chooser, Survey::Inputs inputs,
                               Groups* groups);

// How a way without the index orders its rows.
struct Sorting {
  bool is_needed;
  size_t bound;  // the rows to keep at first, or 0 for all; if more are read, it starts again
};

// These two filter the listed rows, or all rows, and verify each that
// passes.
class FilteringWay;
std::unique_ptr<FilteringWay> from_listed_rows(SearchRows& rows, Sorting sorting,
                                               const ListedRows& listed);
std::unique_ptr<FilteringWay> from_table(SearchRows& rows, Sorting sorting,
                                         Restriction& restriction);

// The parallel plan without the index. Most searches never need it, so the first that does sets it
// up. It then becomes one of the node's children, which the executor shuts down and the node ends.
struct ParallelPlan {
  CustomScanState& node;
  Plan* plan;
  int flags;
  bool gives_distance;  // after each row's TID
  PlanState* state = nullptr;
  size_t most_rows = 0;  // that `state` can give
};

std::unique_ptr<Way> in_parallel(SearchRows& rows, Sorting sorting, ParallelPlan& plan);

// Whether any row passes the filters. Without the index, a query vector is computed only for such a
// row, so one must be found before the user's code may run for it.
bool some_row_passes(SearchRows& rows, const WayChooser& chooser, const index::Passes& passes,
                     Placement& placement);

}  // namespace pgexact::node
