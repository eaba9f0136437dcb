// A pass over an index's own pages, in the backend.
#pragma once

#include "extension/index/storage/index_reader.h"

namespace pgexact::index {

// For requests that differ only in their query. Their ranges are the segments' slots.
std::vector<Batch> scan_pages(const IndexReader& index, const Codec& codec,
                              std::span<const Segment> segments, std::vector<ScanRequest> requests);

}  // namespace pgexact::index
