#include "extension/index/search/page_pass.h"

namespace pgexact::index {

PagePass::PagePass(const IndexReader& index, const Codec& codec, std::span<const Segment> segments,
                   std::vector<ScanRequest> requests)
    : index_(index), requests_(std::move(requests)), takes_all_(codec.spec().spans_slots()) {
  if (!requests_[0].sieve.empty()) {
    sifted_.emplace(index, segments, requests_[0].sieve, requests_[0].mask);
    for (ScanRequest& request : requests_) request.mask = sifted_->mask();
  }
  pass_ = codec.begin_pass(requests_);
}

void PagePass::read(const Stretch& stretch) {
  const SlotMask mask = sifted_ ? sifted_->mask() : SlotMask{};
  const auto offer = [&](const StoredRows& stored) {
    if (sifted_) sifted_->drop_unlisted(stored);
    const Range slots{stored.first_slot, stored.rows.count};
    const size_t kept = sifted_ ? mask.count_kept(slots) : slots.count;
    kept_ += kept;
    // Reading a page straight through is quicker than picking most of its rows.
    if (takes_all_ || 2 * kept > slots.count)
      return pass_->offer(stretch.range, slots.first, stored.rows, stored.upcoming);
    for (size_t row = 0; kept > 0 && row < slots.count; ++row) {
      if (mask.leaves_out(slots.first + row)) continue;
      const EncodedRows one = stored.rows.slice({row, 1});
      pass_->offer(stretch.range, slots.first + row, one, one.codes);
    }
  };
  Segment segment = index_.segment_of(stretch.slots.first).value();
  segment.slots = stretch.slots;
  index_.read(segment, offer, takes_all_ ? SlotMask{} : mask);
}

std::vector<Batch> PagePass::finish() {
  std::vector<Batch> batches = pass_->finish();
  for (Batch& batch : batches) batch.kept = kept_;
  return batches;
}

}  // namespace pgexact::index
