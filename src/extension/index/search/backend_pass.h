// A pass over an index's pages with no worker. It times its first pages, and has PostgreSQL's
// parallel workers share the rest if that would end it sooner.
#pragma once

#include "extension/index/storage/index_reader.h"

namespace pgexact::index {

struct PagesScanned {
  std::vector<Batch> batches;
  size_t parallel_workers = 0;
};

// The segments are those of the requests' ranges. The requests differ only in their query.
PagesScanned scan_pages(const IndexReader& index, const Codec& codec,
                        std::span<const Segment> segments, std::span<const ScanRequest> requests);

}  // namespace pgexact::index
