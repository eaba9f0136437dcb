// The cuda device's short codes.
#include "device/cuda/scan_stream.h"

namespace pgexact::cuda {
namespace {

// A survivor is read together with a row that it does not need, and out of order.
constexpr size_t slots_per_survivor = 4;

class CudaShortStore final : public SeededStore {
 public:
  CudaShortStore(ScanStream& stream, const PartView& part, const ValueSample& sample,
                 const ShortCoder& coder)
      : stream_(stream),
        part_(part),
        sample_(sample),
        view_{coder.query_coding(),
              nullptr,
              static_cast<uint32_t>(coder.rotation().columns),
              static_cast<uint32_t>(coder.layout().block_bytes()),
              nullptr,
              nullptr} {
    view_.coding.steps = steps_.assign(stream, {view_.coding.steps, coder.layout().coded_dims()});
    view_.rotation = rotation_.assign(stream, coder.rotation().values);
    stream.finish();
  }

  void grow(size_t count) override {
    DeviceArray<std::byte> codes = codes_.grown(stream_, count * view_.block_bytes);
    DeviceArray<ShortBlock> blocks = blocks_.grown(stream_, count);
    // A pass multiplies the codes of stale blocks too, and drops the result.
    const size_t kept = slots_ / ShortLayout::block_rows * view_.block_bytes;
    check(cudaMemsetAsync(codes.data() + kept, 0, count * view_.block_bytes - kept, stream_.get()));
    stream_.finish();
    view_.codes = (codes_ = std::move(codes)).data();
    view_.blocks = (blocks_ = std::move(blocks)).data();
    slots_ = count * ShortLayout::block_rows;
  }

  void write(std::span<const uint32_t> numbers, std::span<const ShortBlock> blocks,
             std::span<const std::byte> codes) override {
    const uint32_t* places = stream_.slots.assign(stream_, numbers);
    const auto scatter = [&](std::span<const std::byte> pieces, void* to) {
      launch_scatter(stream_.get(), places, numbers.size(),
                     {stream_.row_codes.assign(stream_, pieces), pieces.size()}, to);
    };
    scatter(std::as_bytes(blocks), blocks_.data());
    if (!codes.empty()) scatter(codes, codes_.data());
    stream_.finish();
  }

  bool suits(std::span<const ScanRequest> requests) const override {
    return (requests.size() <= most_short_queries || part_.is_split) &&
           SeededStore::suits(requests) && !suits_listed_pass(part_, sample_, requests);
  }

 private:
  // On a GPU that is nearly full, narrower launches are far quicker than giving short codes up. A
  // launch has scratch for a power of 2 of queries, and leaves a quarter of the room to smaller
  // arrays.
  size_t most_queries() const override {
    constexpr size_t scratch_slot_bytes = 6;  // a query's gaps, guesses and survivors
    const size_t room = stream_.free_bytes() + stream_.bounds.bytes() + stream_.chosen.bytes();
    return std::clamp<size_t>(std::bit_floor(room / 4 * 3 / (scratch_slot_bytes * slots_)), 1,
                              most_short_queries);
  }

  void launch(std::span<const ScanRequest> requests, ShortBatches& batches) override {
    const ShortPass pass = plan(requests);
    launch_short_bounds(stream_.get(), pass);
    launch_refine(stream_.get(), pass);
    stream_.finish();
    for (size_t i = 0; i < requests.size(); ++i) {
      batches.push_back(batch_from(requests[i], pass.results[i],
                                   pass.out + i * most_seeded_candidates,
                                   stream_.kept_by(requests[i], i)));
    }
  }

  ShortPass plan(std::span<const ScanRequest> requests) {
    ShortPass pass{stream_.stage(part_, requests), view_};
    for (size_t i = 0; i < requests.size(); ++i) {
      pass.requests.at(i) = {requests[i].from, static_cast<uint32_t>(requests[i].least())};
    }
    pass.bins = static_cast<uint32_t>(seeds_for(requests));
    pass.most_survivors = static_cast<uint32_t>(slots_ / slots_per_survivor);
    const size_t width = std::bit_ceil(requests.size());
    const size_t coded = width * pass.ranges;
    pass.results = stream_.seeded_results.reserve(width);
    pass.out = stream_.out.reserve(width * most_seeded_candidates);
    pass.query_codes = stream_.query_codes.reserve(stream_, coded * part_.code_dims);
    pass.rotated = stream_.rotated.reserve(stream_, coded * view_.rotated_dims);
    pass.short_codes = stream_.fragments.reserve(stream_, coded * view_.rotated_dims);
    pass.weights = stream_.weights.reserve(stream_, coded);
    pass.gaps = reinterpret_cast<float*>(
        stream_.bounds.reserve(stream_, width * (slots_ + slots_ / slots_per_guess)));
    pass.guesses = pass.gaps + width * slots_;
    pass.seeds = stream_.seeds.reserve(stream_, width * most_seeds);
    pass.survivors = stream_.chosen.reserve(stream_, width * pass.most_survivors);
    pass.tallies = stream_.tallies.reserve(stream_, most_short_queries);
    return pass;
  }

  ScanStream& stream_;
  const PartView& part_;
  const ValueSample& sample_;
  ShortView view_;
  size_t slots_ = 0;
  DeviceArray<float> steps_;
  DeviceArray<float> rotation_;
  DeviceArray<std::byte> codes_;
  DeviceArray<ShortBlock> blocks_;
};

}  // namespace

std::unique_ptr<ShortStore> make_short_store(ScanStream& stream, const PartView& part,
                                             const ValueSample& sample, const ShortCoder& coder) {
  return std::make_unique<CudaShortStore>(stream, part, sample, coder);
}

}  // namespace pgexact::cuda
