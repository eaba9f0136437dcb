// The cpu device's passes. It keeps rows as the codec encodes them, and so serves every codec.
#include <mutex>

#include "codec/short/short_pass.h"
#include "device/cpu/cpu_device.h"
#include "device/cpu/cpu_sieve.h"
#include "device/short/short_store.h"

namespace pgexact {
namespace {

// Rows that stay in L1 while every query of a pass goes over them.
constexpr size_t strip_bytes = size_t{12} << 10;
constexpr size_t stretch_bytes = size_t{2} << 20;  // that a thread takes at a time
constexpr size_t prefetch_bytes = 2048;

class CpuShortStore final : public ShortStore {
 public:
  CpuShortStore(const ShortCoder& coder, const EncodedBuffer& rows, const CpuSieve& sieve,
                ThreadPool& pool, Budget& memory)
      : coder_(coder),
        block_bytes_(coder.layout().block_bytes()),
        rows_(rows),
        sieve_(sieve),
        pool_(pool),
        memory_(memory) {}

  void grow(size_t blocks) override {
    Budget::Share share = memory_.take(blocks * (block_bytes_ + sizeof(ShortBlock)));
    Array<std::byte> codes(blocks * block_bytes_);
    std::copy_n(codes_.data(), blocks_.size() * block_bytes_, codes.data());
    blocks_.resize(blocks);
    codes_ = std::move(codes);
    share_ = std::move(share);
  }

  void write(std::span<const uint32_t> numbers, std::span<const ShortBlock> blocks,
             std::span<const std::byte> codes) override {
    for (size_t i = 0; i < numbers.size(); ++i) {
      blocks_[numbers[i]] = blocks[i];
      if (codes.empty()) continue;
      std::copy_n(&codes[i * block_bytes_], block_bytes_, &codes_[numbers[i] * block_bytes_]);
    }
  }

  bool suits(std::span<const ScanRequest> /*requests*/) const override { return true; }

  ShortBatches scan(std::span<const ScanRequest> requests) override {
    // Merged requests share most of a pass's work.
    const size_t slots_per_row = 8 * std::min<size_t>(requests.size(), 3);
    std::vector<Batch> batches =
        sieve_.scan(requests, slots_per_row, [&](std::span<const ScanRequest> masked) {
          return scan_short({coder_, rows_.rows(), codes_.data(), blocks_.data()}, masked, pool_);
        });
    return {std::make_move_iterator(batches.begin()), std::make_move_iterator(batches.end())};
  }

 private:
  const ShortCoder& coder_;
  size_t block_bytes_;
  const EncodedBuffer& rows_;
  const CpuSieve& sieve_;
  ThreadPool& pool_;
  Budget& memory_;
  Budget::Share share_;
  Array<std::byte> codes_;
  std::vector<ShortBlock> blocks_;
};

class CpuPart final : public IndexPart {
 public:
  CpuPart(ThreadPool& pool, Budget& memory, const Codec& codec, size_t columns)
      : pool_(pool),
        memory_(memory),
        codec_(codec),
        size_(codec.row_size()),
        rows_(size_, 0),
        sieve_(codec, rows_, columns, pool) {}

  void grow(size_t slots) override {
    Budget::Share share = memory_.take(slots * (size_.total() + sieve_.slot_bytes()));
    EncodedBuffer larger(size_, slots);
    const EncodedRows kept = rows_.rows();
    larger.space().store(kept);
    codec_.mark_free(larger.space().from(kept.count), slots - kept.count);
    sieve_.grow(slots);
    share_ = std::move(share);
    rows_ = std::move(larger);
  }

  void write(std::span<const uint32_t> slots, const EncodedRows& rows) override {
    for_each_row(slots.size(), [&](size_t i) {
      rows_.space().from(slots[i]).store(rows.slice({i, 1}));
    });
  }

  void read(std::span<const uint32_t> slots, RowSpace out) override {
    for_each_row(slots.size(), [&](size_t i) {
      out.from(i).store(rows_.rows().slice({slots[i], 1}));
    });
  }

  void write_values(std::span<const uint32_t> slots, std::span<const uint64_t> values) override {
    sieve_.write(slots, values);
  }
  void read_values(std::span<const uint32_t> slots, std::span<uint64_t> out) override {
    sieve_.read(slots, out);
  }

  std::vector<Batch> scan(std::span<const ScanRequest> requests) override {
    const size_t slots_per_row = requests.size() == 1 ? 2 : 4;
    // The sieve knows only a row's first slot, so it must leave longer rows to the pass.
    return sieve_.scan(requests, codec_.spec().spans_slots() ? max_slots : slots_per_row,
                       [&](std::span<const ScanRequest> masked) { return scan_rows(masked); });
  }

  std::unique_ptr<ShortStore> make_short_store(const ShortCoder& coder) override {
    return std::make_unique<CpuShortStore>(coder, rows_, sieve_, pool_, memory_);
  }

 private:
  template <class Copy>
  void for_each_row(size_t count, const Copy& copy) const {
    const size_t step = divide_up(stretch_bytes / 4, size_.code);
    pool_.run(divide_up(count, step), [&](size_t part) {
      for (size_t i = part * step; i < std::min(count, (part + 1) * step); ++i) copy(i);
    });
  }

  std::vector<Batch> scan_rows(std::span<const ScanRequest> requests) const {
    const std::vector<Range> ranges = pass_ranges(requests);
    const std::vector<Stretch> stretches =
        cut_ranges(ranges, divide_up(stretch_bytes, size_.total()));
    // A thread keeps its pass from stretch to stretch, since its limits tighten as it goes.
    std::vector<Selector> merged = selectors_for(requests);
    std::mutex merging;
    std::atomic<size_t> next = 0;
    pool_.run(std::min(stretches.size(), pool_.size()), [&](size_t /*thread*/) {
      const std::unique_ptr<CpuPass> pass = codec_.begin_pass(requests);
      for (size_t i = next++; i < stretches.size(); i = next++) {
        auto [range, slots] = stretches[i];
        // A row belongs to the stretch that it starts in.
        slots.count += codec_.later_slots(
            rows_.rows().slice(Range{slots.end(), max_slots}.within(ranges[range])));
        scan_stretch(range, slots, requests, *pass);
      }
      const std::vector<Batch> batches = pass->finish();
      const std::lock_guard lock(merging);
      for (size_t i = 0; i < merged.size(); ++i) merged[i].merge(batches[i]);
    });
    return take_batches(merged);
  }

  void scan_stretch(size_t range, Range slots, std::span<const ScanRequest> requests,
                    CpuPass& pass) const {
    const size_t strip = divide_up(strip_bytes, size_.code);
    for (size_t first = slots.first; first < slots.end(); first += strip) {
      const Range own = Range{first, strip}.within(slots);
      if (!codec_.spec().spans_slots() &&
          std::ranges::none_of(
              requests, [&](const ScanRequest& one) { return one.mask.count_kept(own) > 0; }))
        continue;
      const EncodedRows rows = rows_.rows().slice(own);
      pass.offer(range, first, rows, rows.codes + prefetch_bytes);
    }
  }

  ThreadPool& pool_;
  Budget& memory_;
  const Codec& codec_;
  RowSize size_;
  Budget::Share share_;
  EncodedBuffer rows_;
  CpuSieve sieve_;
};

class CpuScans final : public ScanDevice {
 public:
  CpuScans(ThreadPool& pool, Budget& memory) : pool_(pool), memory_(memory) {}

  PartLimits limits(const Codec& codec) const override {
    return {codec.row_size().total(), max_slots,
            codec.spec().kind == CodecKind::int8 ? ShortCodeTerms{0, 12} : ShortCodeTerms{}};
  }
  std::unique_ptr<IndexPart> make_part(const Codec& codec, size_t columns) override {
    return std::make_unique<CpuPart>(pool_, memory_, codec, columns);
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
