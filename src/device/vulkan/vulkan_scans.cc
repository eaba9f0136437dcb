// The vulkan device's index parts, and its passes over whole codes.
#include <numeric>

#include "device/gpu/gpu_part.h"
#include "device/gpu/seeded_pass.h"
#include "device/vulkan/scan_stream.h"

namespace pgexact::vulkan {
namespace {

class VulkanPart final : public GpuPart {
 public:
  VulkanPart(ScanStream& stream, const Codec& codec, size_t columns)
      : GpuPart(codec.spec()),
        stream_(stream),
        codec_(codec),
        part_{codec.spec(), columns},
        code_tiling_{codec.row_size().code, chunk_bytes, slot_group},
        header_tiling_{codec.row_size().header, codec.row_size().header, 1},
        value_tiling_{columns * sizeof(uint64_t), sizeof(uint64_t), slot_group} {}

  void grow(size_t slots) override {
    static_assert(no_value == 0);
    Buffer codes = stream_.grown(part_.codes, code_tiling_.bytes_for(slots));
    Buffer headers = stream_.grown(part_.headers, header_tiling_.bytes_for(slots));
    Buffer values = stream_.grown(part_.values, value_tiling_.bytes_for(slots));
    std::vector<uint32_t> added(slots - part_.slots);
    std::iota(added.begin(), added.end(), narrow(part_.slots));
    const Array<std::byte> free(added.size() * codec_.row_size().header);
    codec_.mark_free({codec_.row_size(), free.data(), nullptr}, added.size());
    stream_.write(headers, header_tiling_, added, free.data());
    part_ = {part_.spec,       part_.columns,      slots,
             std::move(codes), std::move(headers), std::move(values)};
  }

  void write(std::span<const uint32_t> slots, const EncodedRows& rows) override {
    stream_.write(part_.codes, code_tiling_, slots, rows.codes);
    stream_.write(part_.headers, header_tiling_, slots, rows.headers);
  }

  void read(std::span<const uint32_t> slots, RowSpace out) override {
    stream_.read(part_.codes, code_tiling_, slots, out.codes);
    stream_.read(part_.headers, header_tiling_, slots, out.headers);
  }

  void write_values(std::span<const uint32_t> slots, std::span<const uint64_t> values) override {
    stream_.write(part_.values, value_tiling_, slots, values.data());
  }

  void read_values(std::span<const uint32_t> slots, std::span<uint64_t> out) override {
    stream_.read(part_.values, value_tiling_, slots, out.data());
  }

  std::unique_ptr<ShortStore> make_short_store(const ShortCoder& coder) override {
    return vulkan::make_short_store(stream_, part_, coder);
  }

 private:
  size_t most_vectors() const override { return stream_.most_queries(part_); }

  Pass begin_pass(std::span<const ScanRequest> requests) {
    Pass pass(part_, requests);
    for (const ScanRequest& request : requests)
      pass.ask(request.wanted, std::min(2 * request.wanted, part_.slots));
    if (part_.spec.has_tokens()) {
      Buffer& sums = stream_.document_sums;
      stream_.begin_pass(
          pass, {&sums.reserve(stream_.context(), Memory::device, part_.slots * sizeof(float))});
    } else {
      stream_.begin_pass(pass);
    }
    return pass;
  }

  void bound_int8_codes(const PassArguments& pass) {
    if (pass.queries == 1) return stream_.launch(Kernel::int8_bounds, pass.groups, pass);
    stream_.launch(Kernel::merged_int8_bounds,
                   pass.groups * divide_up(pass.queries, merged_queries), pass);
  }

  Batch scan_documents(const ScanRequest& request, size_t most_tokens) override {
    for_each_token_run(request, part_.spec.dims, most_tokens, stream_.document_sums,
                       [&](std::span<const ScanRequest> tokens, size_t first, size_t all) {
                         PassArguments run = begin_pass(tokens).arguments;
                         run.tokens = narrow(all);
                         run.tokens_done = narrow(first);
                         bound_int8_codes(run);
                         stream_.launch(Kernel::add_tokens, run.groups, run);
                         stream_.finish();
                       });
    return std::move(scan_rows({&request, 1})[0]);
  }

  // For documents, it bounds the sums that scan_documents() has left.
  std::vector<Batch> scan_rows(std::span<const ScanRequest> requests) override {
    const Pass pass = begin_pass(requests);
    const CodecKind kind = part_.spec.kind;
    if (kind == CodecKind::int8) {
      bound_int8_codes(pass.arguments);
    } else {
      const Kernel kernel = kind == CodecKind::tokens ? Kernel::document_bounds
                            : kind == CodecKind::l1   ? Kernel::l1_bounds
                                                      : Kernel::bit_bounds;
      stream_.launch(kernel, requests.size() * pass.arguments.groups, pass.arguments);
    }
    stream_.launch(Kernel::select, requests.size(), pass.arguments);
    const std::span<const PassQuery> results = stream_.finish_pass(pass);
    std::vector<Batch> batches;
    for (size_t i = 0; i < requests.size(); ++i) {
      const Candidate* found = stream_.candidates(results[i]);
      batches.push_back({{found, found + results[i].found},
                         results[i].limit,
                         {},
                         kept_by(requests[i], results[i])});
    }
    return batches;
  }

  ScanStream& stream_;
  const Codec& codec_;
  PartView part_;
  Tiling code_tiling_;
  Tiling header_tiling_;
  Tiling value_tiling_;
};

class VulkanScans final : public ScanDevice {
 public:
  explicit VulkanScans(Context& context) : stream_(context) {}

  PartLimits limits(const Codec& codec) const override {
    const Context& context = stream_.context();
    // A part's largest buffer has its codes, or else its values.
    const size_t code_bytes = round_up(codec.row_size().code, chunk_bytes);
    const size_t widest = std::max(code_bytes, (max_filter_columns + 1) * sizeof(uint64_t));
    PartLimits limits{code_bytes + codec.row_size().header,
                      context.capabilities.buffer_bytes / widest / slot_group * slot_group};
    switch (codec.spec().kind) {
      case CodecKind::int8:
        limits.short_codes = seeded_terms(code_bytes);
        // A GPU that shares the host's memory reads it many times more slowly.
        if (!context.is_discrete()) limits.short_codes.least_rows /= 16;
        if (context.is_software()) limits.short_codes.least_rows = 0;
        return limits;
      case CodecKind::tokens:
      case CodecKind::l1:
      case CodecKind::bits:
        return limits;
      case CodecKind::sparse:
        break;
    }
    return {};
  }

  std::unique_ptr<IndexPart> make_part(const Codec& codec, size_t columns) override {
    return std::make_unique<VulkanPart>(stream_, codec, columns);
  }

 private:
  ScanStream stream_;
};

}  // namespace

std::unique_ptr<ScanDevice> make_scans(Context& context) {
  return std::make_unique<VulkanScans>(context);
}

}  // namespace pgexact::vulkan
