#include "worker/index_parts.h"

#include <algorithm>

namespace pgexact {
namespace {

// The same place in the order of candidates, for slots that are numbered `by` higher.
Candidate shifted(Candidate candidate, int64_t by) {
  if (candidate == no_candidate) return candidate;
  const int64_t slot = std::clamp<int64_t>(slot_of(candidate) + by, 0, UINT32_MAX - 1);
  return candidate - slot_of(candidate) + static_cast<uint64_t>(slot);
}

class SplitReplica final : public IndexPart {
 public:
  SplitReplica(Device& device, size_t dims, size_t part_slots)
      : device_(device), dims_(dims), part_slots_(part_slots) {
    parts_.push_back(device.make_part(dims));
  }

  size_t bytes_for(size_t slots) const override { return parts_[0]->bytes_for(slots); }

  void grow(size_t slots) override {
    for (size_t part = slots_ / part_slots_; slots_ < slots; ++part) {
      if (part == parts_.size()) parts_.push_back(device_.make_part(dims_));
      const size_t end = std::min(slots, (part + 1) * part_slots_);
      parts_[part]->grow(end - part * part_slots_);
      slots_ = end;
    }
  }

  void write(const SlotRows& rows) override {
    std::vector<uint32_t> slots;
    for (size_t done = 0; done < rows.slots.size(); done += slots.size()) {
      const size_t part = rows.slots[done] / part_slots_;
      slots.clear();
      for (const uint32_t slot : rows.slots.subspan(done)) {
        if (slot / part_slots_ != part) break;
        slots.push_back(static_cast<uint32_t>(slot % part_slots_));
      }
      parts_[part]->write({slots, rows.coefficients.subspan(done, slots.size()),
                           rows.codes.subspan(done * dims_, slots.size() * dims_)});
    }
  }

  void read(size_t first_slot, std::span<RowCoefficients> coefficients, int8_t* codes) override {
    for (size_t done = 0, count = 0; done < coefficients.size(); done += count) {
      const size_t slot = first_slot + done;
      count = std::min(coefficients.size() - done, part_slots_ - slot % part_slots_);
      parts_[slot / part_slots_]->read(slot % part_slots_, coefficients.subspan(done, count),
                                       codes + done * dims_);
    }
  }

  std::vector<Batch> scan(std::span<const ScanRequest> requests) override {
    if (parts_.size() == 1) return parts_[0]->scan(requests);
    std::vector<Selector> merged;
    for (const ScanRequest& request : requests) merged.emplace_back(request.from, request.wanted);
    for (size_t part = 0; part < parts_.size(); ++part) scan_part(part, requests, merged);
    std::vector<Batch> batches(merged.size());
    std::ranges::transform(merged, batches.begin(), &Selector::take);
    return batches;
  }

 private:
  void scan_part(size_t part, std::span<const ScanRequest> requests, std::span<Selector> merged) {
    const size_t first = part * part_slots_;
    Range segments;
    for (size_t i = 0; i < requests[0].segments.size(); ++i) {
      const Range slots = slots_of(requests, i);
      if (slots.end() <= first) segments.first = i + 1;
      if (slots.first < first + part_slots_) segments.count = i + 1 - segments.first;
    }
    if (segments.count == 0) return;

    const auto within = [&](size_t slot) {
      return static_cast<uint32_t>(std::clamp(slot, first, first + part_slots_) - first);
    };
    std::vector<std::vector<SegmentQuery>> queries(requests.size());
    std::vector<ScanRequest> own;
    for (const ScanRequest& request : requests) {
      std::vector<SegmentQuery>& query = queries[own.size()];
      for (const SegmentQuery& one : request.segments.subspan(segments.first, segments.count)) {
        query.push_back({within(one.first_slot), within(one.end_slot), one.coefficients});
      }
      own.push_back({query, request.codes.subspan(segments.first * dims_, segments.count * dims_),
                     shifted(request.from, -static_cast<int64_t>(first)), request.wanted});
    }
    std::vector<Batch> batches = parts_[part]->scan(own);
    for (size_t i = 0; i < batches.size(); ++i) {
      for (Candidate& candidate : batches[i].candidates) candidate += first;
      batches[i].limit = shifted(batches[i].limit, static_cast<int64_t>(first));
      merged[i].merge(batches[i]);
    }
  }

  Device& device_;
  size_t dims_;
  size_t part_slots_;
  size_t slots_ = 0;
  std::vector<std::unique_ptr<IndexPart>> parts_;
};

}  // namespace

std::unique_ptr<IndexPart> make_split_replica(Device& device, size_t dims, size_t part_slots) {
  return std::make_unique<SplitReplica>(device, dims, part_slots);
}

}  // namespace pgexact
