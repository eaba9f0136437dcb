// Compares every vector of one source with every vector of another, in bounded memory.
//
// Queries are read a block at a time. If there is only one block, candidates stream past it as they
// are read. Otherwise they are stored first, and stay on the worker's device if they fit. Each
// source is read at most once, even if the worker fails, and only the queries if both have the same
// rows.
#pragma once

#include "extension/functions/jobs/collector.h"
#include "extension/functions/jobs/source.h"
#include "extension/offload/shared_state.h"
#include "jobs/job.h"

namespace pgexact {

struct JoinOptions {
  Operation operation;
  Output output;
  Metric metric;
  bool exclude_equal_keys = false;
};

void run_join(const JoinOptions& options, const KeyType& key_type, Source& queries,
              Source& candidates, JoinCollector& collector);

}  // namespace pgexact
