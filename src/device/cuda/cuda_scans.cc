// The cuda device's passes.
#include <bit>

#include "device/cuda/cuda_device.h"
#include "device/cuda/layout.h"
#include "device/cuda/resources.h"
#include "device/cuda/scan_kernels.h"

namespace pgexact::cuda {
namespace {

// Limits the pinned memory for a pass's results.
constexpr size_t max_pass_candidates = 2 * max_batch;

// The stream that a device's index parts share, one call at a time, and its scratch memory.
struct ScanStream : Stream {
  ScanStream(int ordinal, Budget& memory) : Stream(ordinal, memory, Priority::high) {}

  DeviceArray<uint32_t> slots;
  DeviceArray<std::byte> row_headers;
  DeviceArray<std::byte> row_codes;

  PinnedArray<PassQuery> host_queries;
  PinnedArray<RangeQuery> host_coefficients;
  PinnedArray<int16_t> host_codes;
  PinnedArray<PassResult> results;
  PinnedArray<Candidate> out;
  DeviceArray<uint32_t> masks;
  DeviceArray<PassQuery> queries;
  DeviceArray<RangeQuery> coefficients;
  DeviceArray<int8_t> fragments;
  DeviceArray<uint32_t> bounds;
  DeviceArray<Candidate> minima;
  DeviceArray<uint32_t> chosen;
};

class CudaPart final : public IndexPart {
 public:
  CudaPart(ScanStream& stream, size_t dims)
      : stream_(stream), dims_(dims), code_dims_(round_up(dims, chunk_dims)) {}

  void grow(size_t slots) override {
    DeviceArray<int8_t> codes;
    DeviceArray<RowCoefficients> coefficients;
    codes.reserve(stream_, slots * code_dims_);
    coefficients.reserve(stream_, slots);
    const size_t kept = slots_ * code_dims_;
    if (slots_ > 0) {
      check(cudaMemcpyAsync(codes.data(), codes_.data(), kept, cudaMemcpyDefault, stream_.get()));
      check(cudaMemcpyAsync(coefficients.data(), coefficients_.data(),
                            slots_ * sizeof(RowCoefficients), cudaMemcpyDefault, stream_.get()));
    }
    check(cudaMemsetAsync(codes.data() + kept, 0, slots * code_dims_ - kept, stream_.get()));
    launch_free_slots(stream_.get(), coefficients.data() + slots_, slots - slots_);
    stream_.finish();
    codes_ = std::move(codes);
    coefficients_ = std::move(coefficients);
    slots_ = slots;
  }

  void write(std::span<const uint32_t> slots, const EncodedRows& rows) override {
    launch_write(stream_.get(), view(), stream_.slots.assign(stream_, slots),
                 {rows.size, rows.count, stream_.row_headers.assign(stream_, rows.header_bytes()),
                  stream_.row_codes.assign(stream_, rows.code_bytes())});
    stream_.finish();
  }

  void read(Range slots, RowSpace out) override {
    const size_t skipped = slots.first % tile_rows;
    std::vector<int8_t> tiles(round_up(skipped + slots.count, tile_rows) * code_dims_);
    stream_.download(std::span(reinterpret_cast<RowCoefficients*>(out.headers), slots.count),
                     coefficients_.data() + slots.first);
    stream_.download<int8_t>(tiles, codes_.data() + (slots.first - skipped) * code_dims_);
    stream_.finish();
    for (size_t row = skipped; row < skipped + slots.count; ++row) {
      for (size_t dim = 0; dim < dims_; ++dim) {
        *out.codes++ = static_cast<std::byte>(tiles[row_code_offset(row, dim, code_dims_)]);
      }
    }
  }

  std::vector<Batch> scan(std::span<const ScanRequest> requests) override {
    std::vector<Batch> batches;
    for (size_t most = max_pass_queries; !requests.empty();) {
      size_t count = 1;
      for (size_t candidates = 2 * requests[0].wanted; count < std::min(most, requests.size());
           ++count) {
        candidates += 2 * requests[count].wanted;
        if (candidates > max_pass_candidates) break;
      }
      try {
        run_pass(requests.first(count), batches);
        requests = requests.subspan(count);
      } catch (const OutOfDeviceMemory&) {
        // The bounds take four bytes a slot for each query, so a narrower pass may fit.
        if (count == 1) throw;
        most = count / 2;
      }
    }
    return batches;
  }

 private:
  PartView view() const { return {codes_.data(), coefficients_.data(), dims_, code_dims_}; }

  // Copies the requests to where the GPU can read them. Returns the room that their results need.
  size_t stage(std::span<const ScanRequest> requests, Pass& pass) {
    const size_t count = requests.size();
    PassQuery* queries = stream_.host_queries.reserve(count);
    RangeQuery* coefficients = stream_.host_coefficients.reserve(pass.ranges * count);
    int16_t* codes = stream_.host_codes.reserve(pass.ranges * count * dims_);
    uint32_t room = 0;
    for (size_t i = 0; i < count; ++i) {
      queries[i] = {requests[i].from, static_cast<uint32_t>(requests[i].wanted), room};
      room += 2 * queries[i].wanted;
    }
    const std::vector<Range> ranges = pass_ranges(requests);
    for (size_t range = 0; range < ranges.size(); ++range) {
      for (size_t i = 0; i < count; ++i) {
        const Int8Query query(requests[i], range, dims_);
        coefficients[range * count + i] = query.for_slots(ranges[range]);
        std::ranges::copy(query.codes, codes + (range * count + i) * dims_);
      }
    }
    pass.groups =
        static_cast<uint32_t>(std::max<size_t>(1, divide_up(ranges.back().end(), slot_group)));
    const std::vector<uint32_t> masks = pass_masks(requests, pass.groups * slot_group);
    if (!masks.empty()) pass.masks = stream_.masks.assign(stream_, masks);
    pass.host_queries = queries;
    pass.host_coefficients = coefficients;
    pass.host_codes = codes;
    return room;
  }

  void run_pass(std::span<const ScanRequest> requests, std::vector<Batch>& batches) {
    const size_t count = requests.size();
    cudaStream_t stream = stream_.get();
    Pass pass{};
    pass.part = view();
    pass.queries = static_cast<uint32_t>(count);
    pass.width = static_cast<uint32_t>(std::max(fragment_queries, std::bit_ceil(count)));
    pass.ranges = static_cast<uint32_t>(requests[0].ranges.size());
    const size_t room = stage(requests, pass);
    pass.results = stream_.results.reserve(count);
    pass.out = stream_.out.reserve(room);
    pass.device_queries = stream_.queries.reserve(stream_, max_pass_queries);
    pass.coefficients = stream_.coefficients.reserve(stream_, size_t{pass.ranges} * pass.width);
    pass.fragments = stream_.fragments.reserve(stream_, code_dims_ * 2 * pass.width * pass.ranges);
    pass.bounds = stream_.bounds.reserve(stream_, std::bit_ceil(count) * slots_);
    pass.minima = stream_.minima.reserve(stream_, std::bit_ceil(count) * slots_ / slot_group);
    pass.chosen = stream_.chosen.reserve(stream_, std::bit_ceil(room));
    launch_bounds(stream, pass);
    launch_select(stream, pass);
    stream_.finish();
    for (size_t i = 0; i < count; ++i) {
      const Candidate* found = pass.out + pass.host_queries[i].out_offset;
      batches.push_back({{found, found + pass.results[i].count}, pass.results[i].limit});
    }
  }

  ScanStream& stream_;
  size_t dims_;
  size_t code_dims_;
  size_t slots_ = 0;
  DeviceArray<int8_t> codes_;
  DeviceArray<RowCoefficients> coefficients_;
};

class CudaScans final : public ScanDevice {
 public:
  CudaScans(int ordinal, Budget& memory) : stream_(ordinal, memory) {}

  PartLimits limits(const Codec& codec) const override {
    switch (codec.spec().kind) {
      case CodecKind::int8:
        return {round_up(codec.spec().dims, chunk_dims) + sizeof(RowCoefficients), max_slots};
    }
    return {};
  }

  std::unique_ptr<IndexPart> make_part(const Codec& codec) override {
    return std::make_unique<CudaPart>(stream_, codec.spec().dims);
  }

 private:
  ScanStream stream_;
};

}  // namespace

std::unique_ptr<ScanDevice> make_scans(int ordinal, Budget& memory) {
  return std::make_unique<CudaScans>(ordinal, memory);
}

}  // namespace pgexact::cuda
