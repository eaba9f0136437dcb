// The vulkan device's short codes. The host codes the queries, since that takes float64.
#include <cstring>

#include "device/gpu/seeded_pass.h"
#include "device/vulkan/scan_stream.h"

namespace pgexact::vulkan {
namespace {

class VulkanShortStore final : public SeededStore {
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

 private:
  static constexpr Tiling block_tiling{sizeof(ShortBlock), sizeof(ShortBlock), 1};

  size_t most_queries() const override { return stream_.most_queries(part_); }

  void add_short_queries(Pass& pass) const {
    using Unit = std::array<int8_t, ShortLayout::unit_dims>;
    const ShortLayout& layout = coder_.layout();
    const size_t units = layout.coded_dims() / ShortLayout::unit_dims;
    std::vector<ShortWeights> weights;
    std::vector<Unit> codes(pass.requests.size() * pass.arguments.ranges * units);
    for (const ShortQuery& query : short_queries(coder_, part_.spec.dims, pass.requests)) {
      std::memcpy(&codes[weights.size() * units], query.codes.data(), layout.coded_dims());
      weights.push_back(static_cast<const ShortWeights&>(query));
    }
    pass.arguments.weights_at = pass.append<ShortWeights>(weights);
    pass.arguments.short_codes_at = pass.append<Unit>(codes);
    for (size_t s = 0; s < ShortLayout::sections; ++s) {
      pass.arguments.section_lines[s] = narrow(layout.dims.at(s) * ShortLayout::bits.at(s) / 32);
    }
  }

  void launch(std::span<const ScanRequest> requests, ShortBatches& batches) override {
    Pass pass(part_, requests);
    for (const ScanRequest& request : requests) pass.ask(request.least(), most_seeded_candidates);
    add_short_queries(pass);
    pass.arguments.bins = narrow(seeds_for(requests));
    stream_.begin_pass(pass, {&codes_, &blocks_});
    const auto run = [&](Kernel kernel, size_t work_groups_a_query) {
      stream_.launch(kernel, requests.size() * work_groups_a_query, pass.arguments);
    };
    run(Kernel::short_bounds, divide_up(pass.arguments.groups, short_bounded_groups));
    run(Kernel::find_seeds, pass.arguments.bins);
    run(Kernel::find_limits, pass.arguments.bins / group_threads);
    run(Kernel::refine, divide_up(pass.arguments.groups, refined_groups));
    const std::span<const PassQuery> results = stream_.finish_pass(pass);
    for (size_t i = 0; i < requests.size(); ++i) {
      const PassQuery& result = results[i];
      batches.push_back(batch_from(requests[i], {result.limit, result.found, result.survived},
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
