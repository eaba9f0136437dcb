// The state that all searches of one scan node share. It lives until the query's memory is freed.
// The searches have one snapshot, so one IndexReader serves them all.
#pragma once

#include "extension/executor/first_batches.h"
#include "extension/executor/group_table.h"
#include "extension/executor/parallel_rows.h"
#include "extension/executor/restriction.h"
#include "extension/executor/thresholds.h"
#include "extension/pg/row_fetcher.h"

namespace pgexact::node {

using index::Hit;

// For EXPLAIN ANALYZE.
struct ScanCounts {
  std::array<uint64_t, reason_names.size()> searches{};
  uint64_t passes = 0;
  uint64_t pass_workers = 0;
  uint64_t recent_slots = 0;
  ShortCodeCounts short_codes;
  uint64_t candidates = 0;
  uint64_t skipped = 0;
  uint64_t surveyed = 0;
  uint64_t verified = 0;
  std::optional<uint64_t> kept;    // by the sieve of each search's last pass
  std::optional<uint64_t> listed;  // by other indexes
  uint64_t finished_by_other_index = 0;
  uint64_t finished_in_parallel = 0;
  uint64_t finished_sequentially = 0;
  double worker_seconds = 0;
};

// The index as searches read it. The first search opens it, so a plain EXPLAIN does not.
struct OpenIndex {
  // `column` is the distance's argument, which may be a cast of the index's own.
  OpenIndex(Relation index, Expr* column, index::Hints hints)
      : reader(index), passes(reader, hints), first_batches(passes, format_of(index, column)) {}

  static Format format_of(Relation index, Expr* column);

  index::IndexReader reader;
  index::Passes passes;
  FirstBatches first_batches;
};

struct ScanContext {
  ScanContext(CustomScanState& state, const ScanPlan& scan_plan, PlanState* bitmap,
              PlanState* keys);

  Snapshot snapshot() const { return node.ss.ps.state->es_snapshot; }

  CustomScanState& node;
  const ScanPlan& plan;
  ScanExpressions expressions;
  RowChecks checks;
  EarlyValue early_query;
  QueryForecast forecast;
  Restriction restriction;
  Thresholds thresholds;
  index::Ranking ranking;
  ScanCounts counts;
  Relation index = nullptr;
  std::optional<ScoreBounds> score;
  std::optional<GroupTable> groups;
  std::optional<EarlyValue> group_rows;
  Relation other_index = nullptr;
  std::optional<EarlyValue> other_query;
  std::optional<RowFetcher> rows;
  std::optional<OpenIndex> open;
  std::optional<ParallelRows> parallel;
  bool lists_at_once = false;  // the last search's bitmap was worth its time
};

}  // namespace pgexact::node
