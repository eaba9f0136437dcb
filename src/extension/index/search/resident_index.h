// The backend's side of an index's copy in the worker: it scans the copy, after bringing it up to
// date from the pages if the worker asks. No buffer is locked or pinned while it waits.
#pragma once

#include "extension/index/storage/pages.h"
#include "ipc/client.h"

namespace pgexact::index {

struct Found {
  Candidate candidate;
  format::Tid hint;  // the slot's row in the worker's copy; unused if that was not asked
};

struct FoundBatch {
  std::vector<Found> found;
  Candidate limit;
};

enum class Urgency {
  if_convenient,  // evict no copy that is in use
  evict,
  evict_and_wait,  // for another session's upload, too
};

ipc::DatabaseId this_database();

// Scans the segments of `dims` dimensions for requests that differ only in their query; with none,
// only loads the copy. Throws ConnectionError if the worker cannot.
std::vector<FoundBatch> scan_resident(ipc::Client& client, Relation index, const format::Meta& meta,
                                      size_t dims, std::span<const ScanRequest> requests,
                                      Urgency urgency, bool with_hints = false);

bool is_resident(ipc::Client& client, Relation index);

struct HeldRows {
  std::span<const RowCoefficients> coefficients;
  std::span<const format::Tid> tids;
  std::span<const int8_t> codes;
};

// What the copy has for these slots, until the next request.
HeldRows read_resident(ipc::Client& client, Relation index, const format::Meta& meta, Range slots);

}  // namespace pgexact::index
