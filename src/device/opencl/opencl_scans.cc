// The opencl device's passes. The host selects the candidates.
#include <bit>
#include <numeric>

#include "codec/int8/int8_codec.h"
#include "device/opencl/opencl_device.h"
#include "device/opencl/queue.h"

namespace pgexact::opencl {
namespace {

// The stream that a device's index parts share, one call at a time, and its scratch memory.
struct ScanStream : Queue {
  using Queue::Queue;

  Buffer slots, row_headers, row_codes, requests, masks, bounds, minima, groups, gathered;
};

class OpenclPart final : public IndexPart {
 public:
  OpenclPart(ScanStream& stream, size_t dims)
      : stream_(stream),
        context_(stream.context()),
        dims_(dims),
        chunks_(divide_up(dims, chunk_dims)) {}

  void grow(size_t slots) override {
    Buffer codes;
    Buffer headers;
    stream_.copy(codes_, codes.reserve(context_, code_bytes(slots)), code_bytes(slots_));
    stream_.copy(headers_, headers.reserve(context_, slots * sizeof(RowCoefficients)),
                 slots_ * sizeof(RowCoefficients));
    stream_.fill(codes, code_bytes(slots_) / 4, code_bytes(slots - slots_) / 4, uint32_t{0});
    stream_.fill(headers, slots_, slots - slots_, free_slot);
    stream_.finish();
    codes_ = std::move(codes);
    headers_ = std::move(headers);
    slots_ = slots;
  }

  void write(std::span<const uint32_t> slots, const EncodedRows& rows) override {
    stream_.assign(stream_.row_headers, rows.header_bytes());
    stream_.assign(stream_.row_codes, rows.code_bytes());
    move_rows(Direction::into_part, slots);
  }

  void read(Range range, RowSpace out) override {
    std::vector<uint32_t> slots(range.count);
    std::iota(slots.begin(), slots.end(), static_cast<uint32_t>(range.first));
    const std::span headers(out.headers, range.count * out.size.header);
    const std::span codes(out.codes, range.count * out.size.code);
    stream_.row_headers.reserve(context_, headers.size());
    stream_.row_codes.reserve(context_, codes.size());
    move_rows(Direction::out_of_part, slots);
    stream_.read(stream_.row_headers, headers);
    stream_.read(stream_.row_codes, codes);
  }

  std::vector<Batch> scan(std::span<const ScanRequest> requests) override {
    const std::vector<Range> ranges = pass_ranges(requests);
    // The bounds take four bytes a slot for each query, and should stay well under the codes.
    const size_t width = std::clamp<size_t>(chunks_ / 6, 1, 8);
    std::vector<Batch> batches;
    for (size_t first = 0; first < requests.size(); first += width) {
      std::ranges::move(
          run_pass(requests.subspan(first, std::min(width, requests.size() - first)), ranges),
          std::back_inserter(batches));
    }
    return batches;
  }

 private:
  enum class Direction { into_part, out_of_part };

  size_t code_bytes(size_t slots) const { return slots * chunks_ * chunk_dims; }

  void move_rows(Direction direction, std::span<const uint32_t> slots) {
    stream_.launch(Kernel::move_rows, slots.size() * chunks_, direction == Direction::into_part,
                   codes_, headers_, dims_, stream_.assign(stream_.slots, slots), slots.size(),
                   stream_.row_codes, stream_.row_headers);
    stream_.finish();
  }

  // Appends a request as the `bounds` kernel reads it, a whole number of chunks long.
  void pack(const ScanRequest& request, std::span<const Range> ranges,
            std::vector<int32_t>& out) const {
    const auto add_bytes = [&]<class T>(const T& value) {
      out.resize(out.size() + sizeof(T) / 4);
      std::memcpy(&out[out.size() - sizeof(T) / 4], &value, sizeof(T));
    };
    for (size_t i = 0; i < ranges.size(); ++i) {
      const std::span<const int16_t> codes = Int8Query(request, i, dims_).codes;
      out.insert(out.end(), codes.begin(), codes.end());
      out.resize(round_up(out.size(), chunk_dims));
    }
    add_bytes(request.from);
    for (size_t i = 0; i < ranges.size(); ++i) {
      add_bytes(Int8Query(request, i, dims_).for_slots(ranges[i]));
    }
    out.resize(round_up(out.size(), chunk_dims));
  }

  std::vector<Batch> run_pass(std::span<const ScanRequest> requests,
                              std::span<const Range> ranges) {
    const size_t groups = std::max<size_t>(1, divide_up(ranges.back().end(), slot_group));
    std::vector<int32_t> packed;
    for (const ScanRequest& request : requests) pack(request, ranges, packed);
    const std::vector<uint32_t> masks = pass_masks(requests, groups * slot_group);
    if (!masks.empty()) stream_.assign<uint32_t>(stream_.masks, masks);
    std::vector<Candidate> minima(requests.size() * groups);
    stream_.launch(Kernel::bounds, minima.size() * slot_group, codes_, headers_, chunks_,
                   stream_.assign<int32_t>(stream_.requests, packed),
                   packed.size() / requests.size() / chunk_dims, requests.size(), ranges.size(),
                   !masks.empty(), stream_.masks.reserve(context_, 0),
                   stream_.bounds.reserve(context_, requests.size() * slots_ * sizeof(uint32_t)),
                   stream_.minima.reserve(context_, minima.size() * sizeof(Candidate)));
    stream_.read<Candidate>(stream_.minima, minima);
    return select_by_minima(
        requests, minima, [&](std::span<const uint32_t> chosen, std::span<uint32_t> out) {
          stream_.launch(Kernel::gather, out.size(), stream_.bounds,
                         stream_.assign(stream_.groups, chosen),
                         stream_.gathered.reserve(context_, std::bit_ceil(out.size_bytes())));
          stream_.read(stream_.gathered, out);
        });
  }

  ScanStream& stream_;
  Context& context_;
  size_t dims_;
  size_t chunks_;
  size_t slots_ = 0;
  Buffer codes_;
  Buffer headers_;
};

class OpenclScans final : public ScanDevice {
 public:
  explicit OpenclScans(Context& context) : stream_(context) {}

  PartLimits limits(const Codec& codec) const override {
    switch (codec.spec().kind) {
      case CodecKind::int8: {
        // The codes are an index part's largest buffer.
        const size_t code_bytes = round_up(codec.spec().dims, chunk_dims);
        const size_t groups = stream_.context().largest_buffer / code_bytes / slot_group;
        return {code_bytes + sizeof(RowCoefficients), std::min(max_slots, groups * slot_group)};
      }
    }
    return {};
  }

  std::unique_ptr<IndexPart> make_part(const Codec& codec) override {
    return std::make_unique<OpenclPart>(stream_, codec.spec().dims);
  }

 private:
  ScanStream stream_;
};

}  // namespace

std::unique_ptr<ScanDevice> make_scans(Context& context) {
  return std::make_unique<OpenclScans>(context);
}

}  // namespace pgexact::opencl
