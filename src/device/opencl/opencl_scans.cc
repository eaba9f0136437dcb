#include "device/opencl/opencl_scans.h"

#include <bit>
#include <numeric>

namespace pgexact::opencl {
namespace {

class OpenclPart final : public IndexPart {
 public:
  OpenclPart(ScanStream& stream, size_t dims)
      : stream_(stream), dims_(dims), chunks_(divide_up(dims, chunk_dims)) {}

  size_t bytes_for(size_t slots) const override {
    return code_bytes(slots) + slots * sizeof(RowCoefficients);
  }

  void grow(size_t slots) override {
    Buffer codes;
    Buffer coefficients;
    stream_.copy(codes_, codes.reserve(stream_.context(), code_bytes(slots)), code_bytes(slots_));
    stream_.copy(coefficients_,
                 coefficients.reserve(stream_.context(), slots * sizeof(RowCoefficients)),
                 slots_ * sizeof(RowCoefficients));
    stream_.fill(codes, code_bytes(slots_) / 4, code_bytes(slots - slots_) / 4, uint32_t{0});
    stream_.fill(coefficients, slots_, slots - slots_, free_slot);
    stream_.finish();
    codes_ = std::move(codes);
    coefficients_ = std::move(coefficients);
    slots_ = slots;
  }

  void write(const SlotRows& rows) override {
    stream_.assign(stream_.row_coefficients, rows.coefficients);
    stream_.assign(stream_.row_codes, rows.codes);
    move_rows(true, rows.slots);
  }

  void read(size_t first_slot, std::span<RowCoefficients> coefficients, int8_t* codes) override {
    std::vector<uint32_t> slots(coefficients.size());
    std::iota(slots.begin(), slots.end(), static_cast<uint32_t>(first_slot));
    stream_.row_coefficients.reserve(stream_.context(), coefficients.size_bytes());
    stream_.row_codes.reserve(stream_.context(), coefficients.size() * dims_);
    move_rows(false, slots);
    stream_.read(stream_.row_coefficients, coefficients);
    stream_.read(stream_.row_codes, std::span(codes, coefficients.size() * dims_));
  }

  std::vector<Batch> scan(std::span<const ScanRequest> requests) override {
    std::vector<Range> segments(requests[0].segments.size());
    for (size_t i = 0; i < segments.size(); ++i) segments[i] = slots_of(requests, i);
    // The keys take four bytes a slot for each query, and should stay well under the codes.
    const size_t width = std::clamp<size_t>(chunks_ / 6, 1, 8);
    std::vector<Batch> batches;
    for (size_t first = 0; first < requests.size(); first += width) {
      run_pass(requests.subspan(first, std::min(width, requests.size() - first)), segments,
               batches);
    }
    return batches;
  }

 private:
  size_t code_bytes(size_t slots) const { return slots * chunks_ * chunk_dims; }

  void move_rows(bool inwards, std::span<const uint32_t> slots) {
    stream_.launch(Kernel::move_rows, slots.size() * chunks_, inwards, codes_, coefficients_, dims_,
                   stream_.assign(stream_.slots, slots), slots.size(), stream_.row_codes,
                   stream_.row_coefficients);
    stream_.finish();
  }

  // As the `keys` kernel reads it, a whole number of chunks long.
  void append(const ScanRequest& request, std::span<const Range> segments,
              std::vector<int32_t>& out) const {
    const auto add_bytes = [&]<class T>(const T& value) {
      out.resize(out.size() + sizeof(T) / 4);
      std::memcpy(&out[out.size() - sizeof(T) / 4], &value, sizeof(T));
    };
    for (size_t i = 0; i < segments.size(); ++i) {
      const std::span<const int16_t> codes = request.codes.subspan(i * dims_, dims_);
      out.insert(out.end(), codes.begin(), codes.end());
      out.resize(round_up(out.size(), chunk_dims));
    }
    add_bytes(request.from);
    for (size_t i = 0; i < segments.size(); ++i) {
      SegmentQuery segment = request.segments[i];
      segment.end_slot = static_cast<uint32_t>(segments[i].end());
      add_bytes(segment);
    }
    out.resize(round_up(out.size(), chunk_dims));
  }

  // If m groups have a minimum under some limit, then at least m candidates are under it, and all
  // that are lie in those groups. So only their keys are fetched.
  void run_pass(std::span<const ScanRequest> requests, std::span<const Range> segments,
                std::vector<Batch>& batches) {
    const size_t groups = std::max<size_t>(1, divide_up(segments.back().end(), slot_group));
    std::vector<int32_t> packed;
    for (const ScanRequest& request : requests) append(request, segments, packed);
    std::vector<Candidate> minima(requests.size() * groups);
    stream_.launch(
        Kernel::keys, minima.size() * slot_group, codes_, coefficients_, chunks_,
        stream_.assign<int32_t>(stream_.requests, packed),
        packed.size() / requests.size() / chunk_dims, requests.size(), segments.size(),
        stream_.keys.reserve(stream_.context(), requests.size() * slots_ * sizeof(uint32_t)),
        stream_.minima.reserve(stream_.context(), minima.size() * sizeof(Candidate)));
    stream_.read<Candidate>(stream_.minima, minima);

    std::vector<Batch> leaders;
    std::vector<uint32_t> chosen;
    for (size_t i = 0; i < requests.size(); ++i) {
      Selector selector(0, requests[i].wanted);
      for (const Candidate least : std::span(minima).subspan(i * groups, groups))
        selector.offer(least);
      for (const Candidate least : leaders.emplace_back(selector.take()).candidates) {
        chosen.push_back(static_cast<uint32_t>(i * groups + slot_of(least) / slot_group));
      }
    }
    std::vector<uint32_t> keys(chosen.size() * slot_group);
    if (!keys.empty()) {
      stream_.launch(Kernel::gather, keys.size(), stream_.keys,
                     stream_.assign<uint32_t>(stream_.groups, chosen),
                     stream_.gathered.reserve(stream_.context(),
                                              std::bit_ceil(keys.size()) * sizeof(uint32_t)));
      stream_.read<uint32_t>(stream_.gathered, keys);
    }

    const uint32_t* key = keys.data();
    for (size_t i = 0; i < requests.size(); ++i) {
      Selector selector(0, requests[i].wanted);
      selector.merge({{}, leaders[i].limit});
      for (const Candidate least : leaders[i].candidates) {
        const size_t first = slot_of(least) / slot_group * slot_group;
        for (size_t slot = first; slot < first + slot_group; ++slot, ++key) {
          if (*key != UINT32_MAX) selector.offer(Candidate{*key} << 32 | slot);
        }
      }
      batches.push_back(selector.take());
    }
  }

  ScanStream& stream_;
  size_t dims_;
  size_t chunks_;
  size_t slots_ = 0;
  Buffer codes_;
  Buffer coefficients_;
};

}  // namespace

std::unique_ptr<IndexPart> make_part(ScanStream& stream, size_t dims) {
  return std::make_unique<OpenclPart>(stream, dims);
}

}  // namespace pgexact::opencl
