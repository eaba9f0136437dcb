// The CPU's pass for codecs whose queries share no work, and only take turns on rows that are in
// cache.
#pragma once

#include "codec/codec.h"

namespace pgexact {

// A `Scan` is one request's part, and is made from the request and the further arguments.
template <class Scan>
class SeparateScans final : public CpuPass {
 public:
  explicit SeparateScans(std::span<const ScanRequest> requests, const auto&... arguments) {
    scans_.reserve(requests.size());
    for (const ScanRequest& request : requests) scans_.emplace_back(request, arguments...);
  }

  void offer(size_t range, size_t first_slot, const EncodedRows& rows,
             const void* upcoming) override {
    for (Scan& scan : scans_) scan.offer(range, first_slot, rows, upcoming);
  }

  std::vector<Batch> finish() override {
    std::vector<Batch> batches(scans_.size());
    std::ranges::transform(scans_, batches.begin(), &Scan::finish);
    return batches;
  }

 private:
  std::vector<Scan> scans_;
};

// The Scan for rows of one slot each.
class SlotScan {
 public:
  // Writes each slot's bound, which is +∞ if the slot is free.
  using Bounds = void (*)(std::span<const std::byte> query, const EncodedRows& rows,
                          const void* upcoming, float* out);

  SlotScan(const ScanRequest& request, Bounds bounds)
      : request_(request), bounds_(bounds), selector_(request.from, request.wanted, request.mask) {}

  void offer(size_t range, size_t first_slot, const EncodedRows& rows, const void* upcoming) {
    if (found_.size() < rows.count) found_.resize(rows.count);
    bounds_(request_.query(range), rows, upcoming, found_.data());
    offer_bounds(std::span(found_).first(rows.count), first_slot, selector_);
  }

  Batch finish() { return selector_.take(); }

 private:
  const ScanRequest& request_;
  Bounds bounds_;
  Selector selector_;
  std::vector<float> found_;
};

}  // namespace pgexact
