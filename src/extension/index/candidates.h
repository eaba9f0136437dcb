// An index's coded rows, in the order of their lower bounds.
//
// They come in batches, each larger than the last and each computed afresh, in the worker or in the
// backend. So there is no limit on their number, and the worker may fail between any two.
#pragma once

#include <optional>

#include "extension/index/pages.h"
#include "extension/placement.h"

namespace pgexact::index {

class Candidates {
 public:
  // The metapage must have been read after the scan's snapshot was taken, and outlive this.
  Candidates(Relation index, const format::Meta& meta, const Vector& query, Placement& placement);

  // No slot that next() has yet to return holds a nearer row. Empty if there is no such slot.
  std::optional<double> bound() const;

  // Moves on by a slot or by a batch; the latter returns nothing.
  std::optional<uint32_t> next();

 private:
  void fetch_batch();
  std::optional<Batch> scan_in_worker();
  ScanRequest begin_request(uint64_t source, size_t least_wanted);
  void scan_pages(const ScanRequest& request, Selector& selector) const;
  void offer_other_dimensions(Selector& selector) const;

  Relation index_;
  const format::Meta& meta_;
  Placement& placement_;
  size_t dims_;
  double allowance_;
  std::vector<size_t> segments_;  // those of the query's dimensions
  std::vector<SegmentQuery> queries_;
  std::vector<int16_t> codes_;

  Batch batch_{{}, 0};  // sorted, with the next one last
  ScanRequest request_{};
  uint64_t source_ = 0;             // of the batch: 0 for the backend, or else which worker process
  std::vector<uint32_t> returned_;  // from this batch
  std::vector<bool> seen_;          // by slot, from earlier batches
};

}  // namespace pgexact::index
