// The work of a scan node's searches, as EXPLAIN ANALYZE shows it.
#pragma once

#include "extension/offload/placement.h"
#include "extension/pg/query_headers.h"

namespace pgexact::node {

struct ScanCounts {
  // It may raise a PostgreSQL error.
  void explain(bool has_recall_target, ExplainState* out) const;

  std::array<uint64_t, reason_names.size()> searches{};  // by where they ran, and why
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
  double unvisited = 0;  // the sum of the shares of the rows that searches left out
};

}  // namespace pgexact::node
