// One process's share of a pass over an index's pages, for requests that differ only in their
// query.
#pragma once

#include "extension/index/search/sifted_slots.h"

namespace pgexact::index {

class PagePass {
 public:
  // It will read no other slots than the segments'. All but `requests` must outlive this, and so
  // must what those point to.
  PagePass(const IndexReader& index, const Codec& codec, std::span<const Segment> segments,
           std::vector<ScanRequest> requests);

  // A stretch must not end inside a row.
  void read(const Stretch& stretch);
  std::vector<Batch> finish();

 private:
  const IndexReader& index_;
  std::vector<ScanRequest> requests_;
  std::optional<SiftedSlots> sifted_;
  std::unique_ptr<CpuPass> pass_;
  bool takes_all_;  // the mask speaks only of a row's first slot
  size_t kept_ = 0;
};

}  // namespace pgexact::index
