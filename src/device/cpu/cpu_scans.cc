#include "device/cpu/cpu_scans.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "codec/int8/cpu_pass.h"

namespace pgexact {
namespace {

// Rows that stay in L1 while every query of a pass goes over them.
constexpr size_t strip_bytes = size_t{12} << 10;
constexpr size_t part_bytes = size_t{2} << 20;
constexpr size_t prefetch_bytes = 2048;

class CpuPart final : public IndexPart {
 public:
  CpuPart(ThreadPool& pool, Budget& memory, size_t dims)
      : pool_(pool), memory_(memory), dims_(dims) {}

  size_t bytes_for(size_t slots) const override {
    return slots * (dims_ + sizeof(RowCoefficients));
  }

  void grow(size_t slots) override {
    Budget::Share share = memory_.take(bytes_for(slots));
    Array<int8_t> codes(slots * dims_);
    Array<RowCoefficients> coefficients(slots);
    std::copy_n(codes_.data(), slots_ * dims_, codes.data());
    std::copy_n(coefficients_.data(), slots_, coefficients.data());
    std::fill(coefficients.data() + slots_, coefficients.data() + slots, free_slot);
    share_ = std::move(share);
    codes_ = std::move(codes);
    coefficients_ = std::move(coefficients);
    slots_ = slots;
  }

  void write(const SlotRows& rows) override {
    const size_t step = divide_up(part_bytes / 2, dims_);
    pool_.run(divide_up(rows.slots.size(), step), [&](size_t part) {
      for (size_t i = part * step; i < std::min(rows.slots.size(), (part + 1) * step); ++i) {
        coefficients_[rows.slots[i]] = rows.coefficients[i];
        std::memcpy(&codes_[rows.slots[i] * dims_], &rows.codes[i * dims_], dims_);
      }
    });
  }

  void read(size_t first_slot, std::span<RowCoefficients> coefficients, int8_t* codes) override {
    std::copy_n(&coefficients_[first_slot], coefficients.size(), coefficients.data());
    std::copy_n(&codes_[first_slot * dims_], coefficients.size() * dims_, codes);
  }

  std::vector<Batch> scan(std::span<const ScanRequest> requests) override {
    struct Stretch {
      size_t segment;
      Range slots;
    };
    std::vector<Stretch> parts;
    const size_t step = divide_up(part_bytes, dims_ + sizeof(RowCoefficients));
    for (size_t segment = 0; segment < requests[0].segments.size(); ++segment) {
      const Range slots = slots_of(requests, segment);
      for (size_t first = slots.first; first < slots.end(); first += step) {
        parts.push_back({segment, {first, std::min(step, slots.end() - first)}});
      }
    }
    // A thread keeps its selectors from part to part, since their limits tighten as they go.
    std::vector<Selector> merged;
    std::mutex merging;
    std::atomic<size_t> next = 0;
    pool_.run(std::clamp<size_t>(parts.size(), 1, pool_.size()), [&](size_t /*thread*/) {
      CpuPass pass(requests, dims_);
      for (size_t i = next++; i < parts.size(); i = next++) {
        scan_part(parts[i].segment, parts[i].slots, pass);
      }
      std::vector<Selector>& selectors = pass.finish();
      const std::lock_guard lock(merging);
      for (size_t i = 0; i < merged.size(); ++i) merged[i].merge(selectors[i].take());
      if (merged.empty()) merged = std::move(selectors);
    });
    std::vector<Batch> batches;
    batches.reserve(merged.size());
    for (Selector& selector : merged) batches.push_back(selector.take());
    return batches;
  }

 private:
  void scan_part(size_t segment, Range slots, CpuPass& pass) const {
    const size_t strip = divide_up(strip_bytes, dims_);
    for (size_t first = slots.first; first < slots.end(); first += strip) {
      const int8_t* codes = &codes_[first * dims_];
      pass.offer(segment, &coefficients_[first], codes, first, std::min(strip, slots.end() - first),
                 codes + prefetch_bytes);
    }
  }

  ThreadPool& pool_;
  Budget& memory_;
  size_t dims_;
  size_t slots_ = 0;
  Budget::Share share_;
  Array<int8_t> codes_;
  Array<RowCoefficients> coefficients_;
};

}  // namespace

std::unique_ptr<IndexPart> make_cpu_replica(ThreadPool& pool, Budget& memory, size_t dims) {
  return std::make_unique<CpuPart>(pool, memory, dims);
}

}  // namespace pgexact
