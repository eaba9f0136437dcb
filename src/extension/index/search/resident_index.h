// The backend's side of a resident index: it asks the worker for a pass, and first uploads the
// changed pages if the worker is behind.
//
// No buffer is locked or pinned while it waits. Every function throws ConnectionError if the worker
// cannot do what is asked.
#pragma once

#include "extension/index/storage/index_reader.h"
#include "ipc/client.h"
#include "ipc/row_area.h"

namespace pgexact::index {

struct Found {
  Candidate candidate;
  Tid hint;  // the slot's row in the resident index; unused if that was not asked for
};

struct FoundBatch {
  std::vector<Found> found;
  Candidate limit;
  ShortCodeCounts short_codes{};
  uint64_t kept = 0;
  size_t recent_slots = 0;  // that the backend read, since the resident index was behind
  RecallReport recall{};
};

// Hints are for a search that will turn most rows down without verifying them.
enum class Hints { none, tids };

// What to do when the index cannot be made resident at once.
enum class Urgency {
  if_convenient,   // evict no index that is in use
  evict,           // evict any
  evict_and_wait,  // and wait for another session's upload
};

ipc::DatabaseId this_database();

// The slots' values as a RowArea has them, but with no_value for each TID.
std::vector<uint64_t> values_of(const IndexReader& index, const Segment& segment);

// One pass for requests that differ only in their query. With none, it only makes the segments of
// the codec's dimensions resident.
std::vector<FoundBatch> scan_resident(ipc::Client& client, const IndexReader& index,
                                      const Codec& codec, std::span<const ScanRequest> requests,
                                      Urgency urgency, Hints hints = Hints::none);

bool is_resident(ipc::Client& client, Relation index);

// The resident rows of no more slots than a RowArea has, valid until the client's next request.
ipc::RowArea read_resident(ipc::Client& client, const IndexReader& index, const Codec& codec,
                           Range slots);

}  // namespace pgexact::index
