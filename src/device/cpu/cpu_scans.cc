// The cpu device's passes. It keeps rows as the codec encodes them, and so serves every codec.
#include "device/cpu/cpu_device.h"
#include "device/cpu/cpu_sieve.h"
#include "device/short/host_part.h"
#include "util/growing_array.h"
#include "util/spill_file.h"

namespace pgexact {
namespace {

// Rows that stay in L1 while every query of a pass goes over them.
constexpr size_t strip_bytes = size_t{12} << 10;
constexpr size_t stretch_bytes = size_t{2} << 20;  // that a thread takes at a time
// For more query vectors than this, a stretch is shorter, so that it takes no longer.
constexpr size_t stretch_vectors = 8;
// Marking so many slots as free takes a millisecond or two.
constexpr size_t growth_slots = size_t{1} << 18;
constexpr size_t prefetch_bytes = 2048;

// A part's codes, in memory or in a file.
class Codes {
 public:
  enum class Reads { in_order, scattered };

  // An empty folder stands for memory.
  explicit Codes(const std::string& folder) {
    if (!folder.empty()) file_.emplace(folder);
  }

  bool takes_memory() const { return !file_; }
  std::byte* data() const { return file_ ? file_->data() : memory_.data(); }
  void grow(size_t bytes) { file_ ? file_->grow(bytes) : memory_.grow(bytes); }

  // Calls a function that reads the codes, and throws SpillFileError if it may have read wrong
  // ones.
  template <class Read>
  void read(Reads reads, const Read& function) {
    if (file_) file_->expect_scattered_reads(reads == Reads::scattered);
    function();
    if (file_) file_->check();
  }

 private:
  GrowingArray<std::byte> memory_;
  std::optional<SpillFile> file_;
};

class CpuPart final : public IndexPart, HostPart {
 public:
  CpuPart(ThreadPool& pool, Budget& memory, const Codec& codec, size_t columns,
          const std::string& folder)
      : pool_(pool),
        memory_(memory),
        codec_(codec),
        size_(codec.row_size()),
        codes_(folder),
        rows_{size_},
        sieve_(codec, rows_, columns, pool) {}

  void grow(size_t slots) override {
    memory_.raise(share_, slots * ((codes_.takes_memory() ? size_.total() : size_.header) +
                                   sieve_.slot_bytes()));
    sieve_.grow(slots);
    // The view follows each array at once, since growing the next may fail.
    headers_.grow(slots * size_.header);
    rows_.headers = headers_.data();
    codes_.grow(slots * size_.code);
    codec_.mark_free(space().from(rows_.count), slots - rows_.count);
    rows_ = space().rows(slots);
  }

  void write(std::span<const uint32_t> slots, const EncodedRows& rows) override {
    for_each_row(slots.size(), [&](size_t i) { space().from(slots[i]).store(rows.slice({i, 1})); });
  }

  void read(std::span<const uint32_t> slots, RowSpace out) override {
    codes_.read(Codes::Reads::in_order, [&] {
      for_each_row(slots.size(), [&](size_t i) { out.from(i).store(rows_.slice({slots[i], 1})); });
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
    std::vector<Batch> batches;
    codes_.read(Codes::Reads::in_order, [&] {
      // The sieve knows only a row's first slot, so it must leave longer rows to the pass.
      batches = sieve_.scan(requests, codec_.spec().spans_slots() ? max_slots : slots_per_row,
                            [&](std::span<const ScanRequest> masked) { return scan_rows(masked); });
    });
    return batches;
  }

  HostPart* on_host() override { return this; }
  EncodedRows rows() const override { return rows_; }
  ValueTable values() const override { return sieve_.values(); }

  std::vector<Batch> scan_scattered(std::span<const ScanRequest> requests,
                                    const RunsSieve& runs_sieve, const Scan& pass) override {
    // Merged requests share much of a pass's work.
    const size_t slots_per_row = 8 * std::min<size_t>(requests.size(), 3);
    std::vector<Batch> batches;
    codes_.read(Codes::Reads::scattered,
                [&] { batches = sieve_.scan(requests, slots_per_row, pass, runs_sieve); });
    return batches;
  }

 private:
  RowSpace space() const { return {size_, headers_.data(), codes_.data()}; }

  template <class Copy>
  void for_each_row(size_t count, const Copy& copy) const {
    const size_t step = divide_up(stretch_bytes / 4, size_.code);
    pool_.run(divide_up(count, step), [&](size_t part) {
      for (size_t i = part * step; i < std::min(count, (part + 1) * step); ++i) copy(i);
    });
  }

  std::vector<Batch> scan_rows(std::span<const ScanRequest> requests) const {
    const std::vector<Range> ranges = pass_ranges(requests);
    size_t vectors = 0;
    for (const ScanRequest& one : requests) vectors += one.query(0).size() / codec_.query_size();
    const std::vector<Stretch> stretches = cut_ranges(
        ranges,
        std::max(divide_up(stretch_bytes, size_.total() * divide_up(vectors, stretch_vectors)),
                 SlotMask::word_slots));
    const size_t threads = std::min(stretches.size(), pool_.size());
    // A thread keeps its pass from stretch to stretch, since its limits tighten as it goes.
    std::vector<std::unique_ptr<CpuPass>> passes(threads);
    std::vector<std::vector<Batch>> found(threads);
    std::atomic<size_t> next = 0;
    Turn& turn = *requests[0].turn;
    pool_.run_in_turns(threads, turn, [&](size_t thread) {
      std::unique_ptr<CpuPass>& pass = passes[thread];
      const size_t i = next++;
      if (i >= stretches.size()) {
        if (pass) found[thread] = std::exchange(pass, nullptr)->finish();
        return false;
      }
      if (!pass) pass = codec_.begin_pass(requests);
      auto [range, slots] = stretches[i];
      // A row belongs to the stretch that it starts in.
      slots.count +=
          codec_.later_slots(rows_.slice(Range{slots.end(), max_slots}.within(ranges[range])));
      scan_stretch(range, slots, requests, *pass);
      return true;
    });
    std::vector<Selector> merged = selectors_for(requests);
    for (const std::vector<Batch>& batches : found) {
      if (&batches != found.data()) turn.yield_if_over();
      for (size_t i = 0; i < batches.size(); ++i) merged[i].merge(batches[i]);
    }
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
      const EncodedRows rows = rows_.slice(own);
      pass.offer(range, first, rows, rows.codes + prefetch_bytes);
    }
  }

  ThreadPool& pool_;
  Budget& memory_;
  const Codec& codec_;
  RowSize size_;
  Budget::Share share_;
  GrowingArray<std::byte> headers_;
  Codes codes_;
  EncodedRows rows_;  // all of them
  CpuSieve sieve_;
};

class CpuScans final : public ScanDevice {
 public:
  CpuScans(ThreadPool& pool, Budget& memory) : pool_(pool), memory_(memory) {}

  PartLimits limits(const Codec& codec) const override {
    return {codec.row_size().total(), max_slots,
            codec.spec().kind == CodecKind::int8 ? ShortCodeTerms{0, 12} : ShortCodeTerms{}, 0,
            growth_slots};
  }
  size_t most_brief_passes() const override { return pool_.size(); }
  std::unique_ptr<IndexPart> make_part(const Codec& codec, size_t columns) override {
    return std::make_unique<CpuPart>(pool_, memory_, codec, columns, "");
  }
  std::unique_ptr<IndexPart> make_spilled_part(const Codec& codec, size_t columns,
                                               const std::string& folder) override {
    return std::make_unique<CpuPart>(pool_, memory_, codec, columns, folder);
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
