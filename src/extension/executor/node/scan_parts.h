// The parts of a scan node that last from one of its searches to the next, until the query's memory
// is freed. Only this folder sees them all; a part in another is given those that it needs.
#pragma once

#include "extension/executor/ways/way.h"

namespace pgexact::node {

// The index as searches read it. They have one snapshot, so one reader serves them all.
struct OpenIndex {
  OpenIndex(Relation index, const RowChecks& checks, PlanState& node);

  index::IndexReader reader;
  index::Passes passes;
  FirstBatches first_batches;
};

// One threshold of an OR.
struct Alternative {
  EarlyValue query;
  SearchScores scores;
};

struct ScanParts {
  // Starts the node's children too. What it allocates lives in the current memory context.
  ScanParts(CustomScanState& state, int flags);

  // The plan's lines in EXPLAIN. It may raise a PostgreSQL error.
  void explain(List* ancestors, ExplainState* out) const;

  CustomScanState& node;
  const CustomScan& scan;
  const ScanPlan& plan;
  ScanExpressions expressions;
  ScannedTable table;
  RowChecks checks;
  EarlyValue early_query;
  Restriction restriction;
  SearchScores scores;
  std::list<Alternative> alternatives;
  index::Ranking ranking;
  std::optional<EarlyValue> limit;  // the most rows that will be read, if the plan tells
  double recall = 1;                // the target when the node started, if it applies
  std::optional<Groups> groups;
  std::optional<SecondIndex> second_index;
  std::optional<ParallelPlan> parallel;
  Relation index = nullptr;       // null under a plain EXPLAIN
  std::optional<OpenIndex> open;  // from the first search on
  ScanCounts counts;              // of the searches that have ended
};

}  // namespace pgexact::node
