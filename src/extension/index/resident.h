// The backend's side of an index's copy in the worker: it scans the copy, after bringing it up to
// date from the pages if the worker asks. No buffer is locked or pinned while it waits.
#pragma once

#include "extension/index/pages.h"
#include "ipc/client.h"

namespace pgexact::index {

enum class Urgency {
  if_convenient,  // evict no copy that is in use
  evict,
  evict_and_wait,  // for another session's upload, too
};

// Scans the segments of `dims` dimensions for requests that differ only in their query; with none,
// only loads the copy. Throws ConnectionError if the worker cannot.
std::vector<Batch> scan_resident(ipc::Client& client, Relation index, const format::Meta& meta,
                                 size_t dims, std::span<const ScanRequest> requests,
                                 Urgency urgency);

bool is_resident(ipc::Client& client, Relation index);

// The terms and codes that the copy has for these slots, until the next request.
SlotRows read_resident(ipc::Client& client, Relation index, const format::Meta& meta, Range slots);

}  // namespace pgexact::index
