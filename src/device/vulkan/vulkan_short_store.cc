// The vulkan device's short codes. The host codes the queries, since that takes float64.
#include <cstring>

#include "codec/int8/int8_codec.h"
#include "device/short/seeded_pass.h"
#include "device/vulkan/scan_stream.h"

namespace pgexact::vulkan {
namespace {

class VulkanShortStore final : public ShortStore {
 public:
  VulkanShortStore(ScanStream& stream, const PartView& part, const ShortCoder& coder)
      : stream_(stream),
        part_(part),
        coder_(coder),
        code_tiling_{coder.layout().block_bytes(), ShortLayout::line_bytes,
                     slot_group / ShortLayout::block_rows} {}

  void grow(size_t count) override {
    Buffer codes = stream_.grown(codes_, code_tiling_.bytes_for(count));
    blocks_ = stream_.grown(blocks_, block_tiling.bytes_for(count));
    codes_ = std::move(codes);
  }

  void write(std::span<const uint32_t> numbers, std::span<const ShortBlock> blocks,
             std::span<const std::byte> codes) override {
    if (!codes.empty()) stream_.write(codes_, code_tiling_, numbers, codes.data());
    stream_.write(blocks_, block_tiling, numbers, blocks.data());
  }

  bool suits(std::span<const ScanRequest> requests) const override {
    return suits_seeded_pass(requests);
  }

  ShortBatches scan(std::span<const ScanRequest> requests) override {
    ShortBatches batches;
    while (batches.size() < requests.size()) {
      if (!batches.empty()) requests[0].turn->yield_if_over();
      const size_t count = std::min(stream_.most_queries(part_), requests.size() - batches.size());
      run_pass(requests.subspan(batches.size(), count), batches);
    }
    return batches;
  }

 private:
  static constexpr Tiling block_tiling{sizeof(ShortBlock), sizeof(ShortBlock), 1};

  void add_short_queries(Pass& pass) const {
    using Unit = std::array<int8_t, ShortLayout::unit_dims>;
    const ShortLayout& layout = coder_.layout();
    const size_t units = layout.coded_dims() / ShortLayout::unit_dims;
    std::vector<ShortWeights> weights;
    std::vector<Unit> codes(pass.requests.size() * pass.arguments.ranges * units);
    for (const ScanRequest& request : pass.requests) {
      for (size_t range = 0; range < request.ranges.size(); ++range) {
        const ShortQuery query =
            coder_.encode_query(Int8Query(request, range, part_.spec.dims).codes);
        std::memcpy(&codes[weights.size() * units], query.codes.data(), layout.coded_dims());
        weights.push_back(static_cast<const ShortWeights&>(query));
      }
    }
    pass.arguments.weights_at = pass.append<ShortWeights>(weights);
    pass.arguments.short_codes_at = pass.append<Unit>(codes);
    for (size_t s = 0; s < ShortLayout::sections; ++s) {
      pass.arguments.section_lines[s] = narrow(layout.dims.at(s) * ShortLayout::bits.at(s) / 32);
    }
  }

  void run_pass(std::span<const ScanRequest> requests, ShortBatches& batches) {
    Pass pass(part_, requests);
    for (const ScanRequest& request : requests) pass.ask(request.least(), most_seeded_candidates);
    add_short_queries(pass);
    pass.arguments.bins = narrow(seeds_for(requests));
    stream_.begin_pass(pass, {&codes_, &blocks_});
    const auto launch = [&](Kernel kernel, size_t work_groups_a_query) {
      stream_.launch(kernel, requests.size() * work_groups_a_query, pass.arguments);
    };
    launch(Kernel::short_bounds, divide_up(pass.arguments.groups, short_bounded_groups));
    launch(Kernel::find_seeds, pass.arguments.bins);
    launch(Kernel::find_limits, pass.arguments.bins / group_threads);
    launch(Kernel::refine, divide_up(pass.arguments.groups, refined_groups));
    const std::span<const PassQuery> results = stream_.finish_pass(pass);
    for (size_t i = 0; i < requests.size(); ++i) {
      const PassQuery& result = results[i];
      batches.push_back(seeded_batch(requests[i], {result.limit, result.found, result.survived},
                                     stream_.candidates(result), kept_by(requests[i], result)));
    }
  }

  ScanStream& stream_;
  const PartView& part_;
  const ShortCoder& coder_;
  Tiling code_tiling_;
  Buffer codes_;
  Buffer blocks_;
};

}  // namespace

std::unique_ptr<ShortStore> make_short_store(ScanStream& stream, const PartView& part,
                                             const ShortCoder& coder) {
  return std::make_unique<VulkanShortStore>(stream, part, coder);
}

}  // namespace pgexact::vulkan
