#include "extension/index/search/backend_pass.h"

#include "extension/index/search/sifted_slots.h"

namespace pgexact::index {

std::vector<Batch> scan_pages(const IndexReader& index, const Codec& codec,
                              std::span<const Segment> segments,
                              std::vector<ScanRequest> requests) {
  std::optional<SiftedSlots> sifted;
  if (!requests[0].sieve.empty()) {
    sifted.emplace(index, segments, requests[0].sieve, requests[0].mask);
    for (ScanRequest& request : requests) request.mask = sifted->mask();
  }
  const SlotMask mask = sifted ? sifted->mask() : SlotMask{};
  const std::unique_ptr<CpuPass> pass = codec.begin_pass(requests);
  // The mask speaks only of a row's first slot.
  const bool takes_all = codec.spec().spans_slots();
  size_t all_kept = 0;
  for (size_t i = 0; i < segments.size(); ++i) {
    const auto offer = [&](const StoredRows& stored) {
      if (sifted) sifted->drop_unlisted(stored);
      const Range slots{stored.first_slot, stored.rows.count};
      const size_t kept = sifted ? mask.count_kept(slots) : slots.count;
      all_kept += kept;
      // Reading a page straight through is quicker than picking most of its rows.
      if (takes_all || 2 * kept > slots.count)
        return pass->offer(i, slots.first, stored.rows, stored.upcoming);
      for (size_t row = 0; kept > 0 && row < slots.count; ++row) {
        if (mask.leaves_out(slots.first + row)) continue;
        const EncodedRows one = stored.rows.slice({row, 1});
        pass->offer(i, slots.first + row, one, one.codes);
      }
    };
    index.read(segments[i], offer, takes_all ? SlotMask{} : mask);
  }
  std::vector<Batch> batches = pass->finish();
  for (Batch& batch : batches) batch.kept = all_kept;
  return batches;
}

}  // namespace pgexact::index
