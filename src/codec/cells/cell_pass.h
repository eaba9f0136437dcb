// A pass that reads short codes first, and the int8 codes only of the rows that those let through.
//
// Its batches are those of a pass over the int8 codes alone: a row is skipped only if its int8
// bound is certain to be past the batch's limit.
#pragma once

#include "codec/cells/cell_run.h"
#include "util/thread_pool.h"

namespace pgexact {

// Whether the pass should run a request's sieve itself. It reads a slot's values out of order, so
// it is the quicker way only if the tenants' directory decides most rows.
bool runs_sieve(const OrderedRows& index, const ScanRequest& request);

// Whether it is likely to read so few of the rows that other requests would share little of them,
// and that one thread takes no more than a turn.
bool is_brief_pass(const OrderedRows& index, const ScanRequest& request);

// For requests that can share a pass. It suits those that want few of many rows. A request that
// lets most rows through is given to `in_full` instead, which reads the int8 codes alone.
std::vector<Batch> scan_cells(const OrderedRows& index, std::span<const ScanRequest> requests,
                              const Scan& in_full, ThreadPool& pool);

}  // namespace pgexact
