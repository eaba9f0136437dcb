// The state that all searches of one scan node share. It lives until the query's memory is freed.
// The searches have one snapshot, so one IndexReader serves them all.
#pragma once

#include "extension/executor/first_batches.h"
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
  ShortCodeCounts short_codes;
  uint64_t candidates = 0;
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
  OpenIndex(Relation index, Format format, index::Hints hints)
      : reader(index),
        passes(reader, std::max<size_t>(1, reader.dims()), hints),
        first_batches(passes, format) {}

  index::IndexReader reader;
  index::Passes passes;
  FirstBatches first_batches;
};

struct ScanContext {
  ScanContext(CustomScanState& state, const ScanPlan& scan_plan, const DistanceExpression& leading,
              PlanState* bitmap, PlanState* keys)
      : node(state),
        plan(scan_plan),
        first_key(leading),
        checks(state.ss, plan),
        early_query(checks.query(), state.ss.ps),
        restriction(state.ss, plan, checks, bitmap, keys),
        thresholds(state.ss.ps, plan, checks),
        ranking(std::span(plan.keys).first(plan.key_count), checks.ranked_columns()) {}

  Snapshot snapshot() const { return node.ss.ps.state->es_snapshot; }

  CustomScanState& node;
  const ScanPlan& plan;
  DistanceExpression first_key;  // or the distance itself, if the order is free
  RowChecks checks;
  EarlyValue early_query;
  Restriction restriction;
  Thresholds thresholds;
  index::Ranking ranking;
  ScanCounts counts;
  Relation index = nullptr;
  std::optional<RowFetcher> rows;
  std::optional<OpenIndex> open;
  std::optional<ParallelRows> parallel;
  bool lists_at_once = false;  // the last search's bitmap was worth its time
};

}  // namespace pgexact::node
