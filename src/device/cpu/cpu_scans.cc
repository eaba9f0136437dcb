// The cpu device's passes. It keeps rows as the codec encodes them, and so serves every codec.
#include <mutex>

#include "device/cpu/cpu_device.h"
#include "device/cpu/short_codes.h"

namespace pgexact {
namespace {

// Rows that stay in L1 while every query of a pass goes over them.
constexpr size_t strip_bytes = size_t{12} << 10;
constexpr size_t stretch_bytes = size_t{2} << 20;  // that a thread takes at a time
constexpr size_t prefetch_bytes = 2048;

class CpuPart final : public IndexPart {
 public:
  CpuPart(ThreadPool& pool, Budget& memory, const Codec& codec)
      : pool_(pool), memory_(memory), codec_(codec), size_(codec.row_size()), rows_(size_, 0) {
    if (codec.spec().kind == CodecKind::int8) short_.emplace(rows_, pool, memory);
  }

  void grow(size_t slots) override {
    Budget::Share share = memory_.take(slots * size_.total());
    EncodedBuffer larger(size_, slots);
    const EncodedRows kept = rows_.rows();
    larger.space().store(kept);
    codec_.mark_free(larger.space().from(kept.count), slots - kept.count);
    share_ = std::move(share);
    rows_ = std::move(larger);
    if (short_) short_->grow();
  }

  void write(std::span<const uint32_t> slots, const EncodedRows& rows) override {
    const size_t step = divide_up(stretch_bytes / 2, size_.code);
    pool_.run(divide_up(slots.size(), step), [&](size_t part) {
      for (size_t i = part * step; i < std::min(slots.size(), (part + 1) * step); ++i) {
        rows_.space().from(slots[i]).store(rows.slice({i, 1}));
      }
    });
    if (short_) short_->write(slots);
  }

  void read(Range slots, RowSpace out) override { out.store(rows_.rows().slice(slots)); }

  std::vector<Batch> scan(std::span<const ScanRequest> requests) override {
    if (auto batches = short_ ? short_->scan(requests) : std::nullopt) return std::move(*batches);
    const std::vector<Stretch> stretches =
        cut_ranges(pass_ranges(requests), divide_up(stretch_bytes, size_.total()));
    // A thread keeps its pass from stretch to stretch, since its limits tighten as it goes.
    std::vector<Selector> merged = selectors_for(requests);
    std::mutex merging;
    std::atomic<size_t> next = 0;
    pool_.run(std::min(stretches.size(), pool_.size()), [&](size_t /*thread*/) {
      const std::unique_ptr<CpuPass> pass = codec_.begin_pass(requests);
      for (size_t i = next++; i < stretches.size(); i = next++) {
        scan_stretch(stretches[i].range, stretches[i].slots, *pass);
      }
      const std::vector<Batch> batches = pass->finish();
      const std::lock_guard lock(merging);
      for (size_t i = 0; i < merged.size(); ++i) merged[i].merge(batches[i]);
    });
    return take_batches(merged);
  }

  std::function<void()> improve() override { return short_ ? short_->improve() : nullptr; }
  size_t short_code_bytes() const override { return short_ ? short_->bytes() : 0; }

 private:
  void scan_stretch(size_t range, Range slots, CpuPass& pass) const {
    const size_t strip = divide_up(strip_bytes, size_.code);
    for (size_t first = slots.first; first < slots.end(); first += strip) {
      const EncodedRows rows = rows_.rows().slice(Range{first, strip}.within(slots));
      pass.offer(range, first, rows, rows.codes + prefetch_bytes);
    }
  }

  ThreadPool& pool_;
  Budget& memory_;
  const Codec& codec_;
  RowSize size_;
  Budget::Share share_;
  EncodedBuffer rows_;
  std::optional<ShortCodes> short_;
};

class CpuScans final : public ScanDevice {
 public:
  CpuScans(ThreadPool& pool, Budget& memory) : pool_(pool), memory_(memory) {}

  PartLimits limits(const Codec& codec) const override {
    return {codec.row_size().total(), max_slots};
  }
  std::unique_ptr<IndexPart> make_part(const Codec& codec) override {
    return std::make_unique<CpuPart>(pool_, memory_, codec);
  }

 private:
  ThreadPool& pool_;
  Budget& memory_;
};

}  // namespace

std::unique_ptr<ScanDevice> make_cpu_scans(ThreadPool& pool, Budget& memory) {
  return std::make_unique<CpuScans>(pool, memory);
}

}  // namespace pgexact
