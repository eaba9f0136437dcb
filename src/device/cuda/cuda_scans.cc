#include "device/cuda/cuda_scans.h"

#include <algorithm>
#include <bit>

#include "device/cuda/layout.h"

namespace pgexact::cuda {
namespace {

// Bounds the pinned memory for a pass's results.
constexpr size_t max_pass_candidates = 2 * max_batch;

class CudaPart final : public IndexPart {
 public:
  CudaPart(ScanStream& stream, size_t dims)
      : stream_(stream), dims_(dims), code_dims_(round_up(dims, chunk_dims)) {}

  size_t bytes_for(size_t slots) const override {
    return slots * (code_dims_ + sizeof(RowCoefficients));
  }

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

  void write(const SlotRows& rows) override {
    launch_write(
        stream_.get(), view(),
        {{stream_.slots.assign(stream_, rows.slots), rows.slots.size()},
         {stream_.row_coefficients.assign(stream_, rows.coefficients), rows.coefficients.size()},
         {stream_.row_codes.assign(stream_, rows.codes), rows.codes.size()}});
    stream_.finish();
  }

  void read(size_t first_slot, std::span<RowCoefficients> coefficients, int8_t* codes) override {
    const size_t skipped = first_slot % tile_rows;
    std::vector<int8_t> tiles(round_up(skipped + coefficients.size(), tile_rows) * code_dims_);
    stream_.download(coefficients, coefficients_.data() + first_slot);
    stream_.download<int8_t>(tiles, codes_.data() + (first_slot - skipped) * code_dims_);
    stream_.finish();
    for (size_t row = 0; row < coefficients.size(); ++row) {
      for (size_t dim = 0; dim < dims_; ++dim) {
        *codes++ = tiles[row_code_offset(skipped + row, dim, code_dims_)];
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
        // The keys take four bytes a slot for each query, so a narrower pass may fit.
        if (count == 1) throw;
        most = count / 2;
      }
    }
    return batches;
  }

 private:
  PartView view() const { return {codes_.data(), coefficients_.data(), dims_, code_dims_}; }

  // Copies the requests to where the card can read them. Returns the room that their results need.
  size_t stage(std::span<const ScanRequest> requests, Pass& pass) {
    const size_t count = requests.size();
    PassQuery* queries = stream_.host_queries.reserve(count);
    SegmentQuery* coefficients = stream_.host_terms.reserve(pass.segments * count);
    int16_t* codes = stream_.host_codes.reserve(pass.segments * count * dims_);
    uint32_t room = 0;
    for (size_t i = 0; i < count; ++i) {
      queries[i] = {requests[i].from, static_cast<uint32_t>(requests[i].wanted), room};
      room += 2 * queries[i].wanted;
    }
    for (size_t segment = 0; segment < pass.segments; ++segment) {
      const auto end = static_cast<uint32_t>(slots_of(requests, segment).end());
      for (size_t i = 0; i < count; ++i) {
        coefficients[segment * count + i] = requests[i].segments[segment];
        coefficients[segment * count + i].end_slot = end;
        std::copy_n(&requests[i].codes[segment * dims_], dims_,
                    codes + (segment * count + i) * dims_);
      }
      pass.groups = static_cast<uint32_t>(std::max<size_t>(1, divide_up(end, slot_group)));
    }
    pass.host_queries = queries;
    pass.host_terms = coefficients;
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
    pass.segments = static_cast<uint32_t>(requests[0].segments.size());
    const size_t room = stage(requests, pass);
    pass.results = stream_.results.reserve(count);
    pass.out = stream_.out.reserve(room);
    pass.device_queries = stream_.queries.reserve(stream_, max_pass_queries);
    pass.coefficients = stream_.coefficients.reserve(stream_, size_t{pass.segments} * pass.width);
    pass.fragments =
        stream_.fragments.reserve(stream_, code_dims_ * 2 * pass.width * pass.segments);
    pass.keys = stream_.keys.reserve(stream_, std::bit_ceil(count) * slots_);
    pass.minima = stream_.minima.reserve(stream_, std::bit_ceil(count) * slots_ / slot_group);
    pass.chosen = stream_.chosen.reserve(stream_, std::bit_ceil(room));
    launch_keys(stream, pass);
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

}  // namespace

std::unique_ptr<IndexPart> make_part(ScanStream& stream, size_t dims) {
  return std::make_unique<CudaPart>(stream, dims);
}

}  // namespace pgexact::cuda
