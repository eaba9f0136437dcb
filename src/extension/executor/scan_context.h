// What all the searches of one scan node share. They have one snapshot, so one reading of the
// metapage serves them all.
#pragma once

#include "extension/index/search/bounded_rows.h"
#include "extension/index/search/ranking.h"

namespace pgexact::node {

// For EXPLAIN ANALYZE.
struct ScanCounts {
  std::array<uint64_t, reason_names.size()> searches{};
  uint64_t passes = 0;
  uint64_t candidates = 0;
  uint64_t verified = 0;
  uint64_t finished_by_probe = 0;
  uint64_t finished_sequentially = 0;
  double worker_seconds = 0;
};

// What a search needs of the index, which EXPLAIN alone does not read.
struct OpenIndex {
  OpenIndex(Relation index, Format format, bool has_filters)
      : meta(index::read_meta(index)),
        passes(index, meta, meta.dims(), has_filters),
        first_batches(passes, format) {}

  format::Meta meta;
  index::Passes passes;
  FirstBatches first_batches;
};

struct ScanContext {
  ScanContext(CustomScanState& state, const ScanPlan& scan_plan)
      : node(state),
        plan(scan_plan),
        checks(state.ss, plan),
        thresholds(state.ss.ps, plan, checks),
        ranking(state.ss.ps.state, plan, checks.ranked_columns()) {}

  CustomScanState& node;
  const ScanPlan& plan;
  RowChecks checks;
  Thresholds thresholds;
  Ranking ranking;
  BoundedRows::Order order{};
  ScanCounts counts;
  Relation index = nullptr;
  std::optional<RowFetcher> rows;
  std::optional<OpenIndex> open;
};

}  // namespace pgexact::node
