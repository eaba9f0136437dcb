#include "extension/index/search/backend_pass.h"

#include <bit>

namespace pgexact::index {
namespace {

constexpr size_t word_slots = SlotMask::word_slots;

// The slots that a sieve leaves out, as far as that is known. The filter pages tell it for all
// slots at once, but only a code page has its slots' TIDs.
class SiftedSlots {
 public:
  SiftedSlots(const IndexReader& index, std::span<const Segment> segments,
              const ScanRequest& request)
      : by_values_(request.sieve), words_(index.slots() / word_slots + 3) {
    if (by_values_.steps.back().kind == sieve_rows) {
      const SieveStep& step = by_values_.steps.back();
      listed_ = by_values_.words.subspan(step.first, step.count);
      by_values_.steps = by_values_.steps.first(by_values_.steps.size() - 1);
    }
    if (!by_values_.empty()) {
      std::ranges::fill(words_, UINT32_MAX);
      for (const Segment& segment : segments)
        index.read_values(segment, std::bind_front(&SiftedSlots::sift, this));
    }
    for (size_t i = 0; i < std::min(words_.size(), request.mask.words.size()); ++i)
      words_[i] |= request.mask.words[i];
  }

  SlotMask mask() const { return {words_}; }

  void drop_unlisted(const StoredRows& stored) {
    for (size_t row = 0; !listed_.empty() && row < stored.rows.count; ++row) {
      const size_t slot = stored.first_slot + row;
      const bool kept = may_be_listed(listed_.data(), static_cast<uint32_t>(listed_.size()),
                                      value_of(stored.tids[row]));
      words_[slot / word_slots] |= uint32_t{!kept} << slot % word_slots;
    }
  }

 private:
  void sift(size_t first_slot, const SlotValues& stored) {
    for (size_t done = 0; done < stored.count; done += 64) {
      const size_t slot = first_slot + done;
      const uint64_t kept = simd::sift(by_values_, {stored.values + done, stored.stride,
                                                    std::min<size_t>(64, stored.count - done)});
      uint32_t* word = &words_[slot / word_slots];
      word[0] &= ~static_cast<uint32_t>(kept << slot % word_slots);
      word[1] &= ~static_cast<uint32_t>(kept >> (word_slots - slot % word_slots));
      word[2] &= ~static_cast<uint32_t>(kept >> word_slots >> (word_slots - slot % word_slots));
    }
  }

  Sieve by_values_;
  std::span<const uint64_t> listed_;
  std::vector<uint32_t> words_;
};

}  // namespace

std::vector<Batch> scan_pages(const IndexReader& index, const Codec& codec,
                              std::span<const Segment> segments,
                              std::vector<ScanRequest> requests) {
  std::optional<SiftedSlots> sifted;
  if (!requests[0].sieve.empty()) {
    sifted.emplace(index, segments, requests[0]);
    for (ScanRequest& request : requests) request.mask = sifted->mask();
  }
  const SlotMask mask = sifted ? sifted->mask() : SlotMask{};
  const std::unique_ptr<CpuPass> pass = codec.begin_pass(requests);
  size_t all_kept = 0;
  for (size_t i = 0; i < segments.size(); ++i) {
    const auto offer = [&](const StoredRows& stored) {
      if (sifted) sifted->drop_unlisted(stored);
      const Range slots{stored.first_slot, stored.rows.count};
      const size_t kept = sifted ? mask.count_kept(slots) : slots.count;
      all_kept += kept;
      // Reading a page straight through is quicker than picking most of its rows.
      if (2 * kept > slots.count) return pass->offer(i, slots.first, stored.rows, stored.upcoming);
      for (size_t row = 0; kept > 0 && row < slots.count; ++row) {
        if (mask.leaves_out(slots.first + row)) continue;
        const EncodedRows one = stored.rows.slice({row, 1});
        pass->offer(i, slots.first + row, one, one.codes);
      }
    };
    index.read(segments[i], offer, mask);
  }
  std::vector<Batch> batches = pass->finish();
  for (Batch& batch : batches) batch.kept = all_kept;
  return batches;
}

}  // namespace pgexact::index
