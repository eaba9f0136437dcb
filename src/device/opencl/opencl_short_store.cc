// The opencl device's short codes. The host codes the queries.
#include "device/gpu/seeded_pass.h"
#include "device/opencl/scan_stream.h"

namespace pgexact::opencl {
namespace {

// Each query takes five bytes of scratch memory a slot.
constexpr size_t most_short_queries = 8;

// As the kernels have it.
struct ShortShape {
  std::array<uint32_t, ShortLayout::sections> dims;
  uint32_t block_words;
  uint32_t query_words;
};

class OpenclShortStore final : public SeededStore {
 public:
  OpenclShortStore(ScanStream& stream, const PartView& part, const ShortCoder& coder)
      : stream_(stream), context_(stream.context()), part_(part), coder_(coder) {
    std::ranges::copy(coder.layout().dims, shape_.dims.begin());
    shape_.block_words = static_cast<uint32_t>(coder.layout().block_bytes() / 4);
    shape_.query_words = static_cast<uint32_t>(weight_words + coder.layout().coded_dims() / 2);
  }

  void grow(size_t count) override {
    const size_t block_bytes = coder_.layout().block_bytes();
    Buffer codes;
    Buffer blocks;
    stream_.copy(codes_, codes.reserve(context_, count * block_bytes), count_ * block_bytes);
    stream_.copy(blocks_, blocks.reserve(context_, count * sizeof(ShortBlock)),
                 count_ * sizeof(ShortBlock));
    stream_.finish();
    codes_ = std::move(codes);
    blocks_ = std::move(blocks);
    count_ = count;
  }

  void write(std::span<const uint32_t> numbers, std::span<const ShortBlock> blocks,
             std::span<const std::byte> codes) override {
    stream_.assign(stream_.slots, numbers);
    scatter(std::as_bytes(blocks), numbers.size(), blocks_);
    if (!codes.empty()) scatter(codes, numbers.size(), codes_);
    stream_.finish();
  }

 private:
  // A query's ShortWeights and its request's least(), padded to a whole chunk of ints.
  static constexpr size_t weight_words = chunk_dims;

  size_t most_queries() const override { return most_short_queries; }

  void scatter(std::span<const std::byte> bytes, size_t count, const Buffer& to) {
    stream_.launch(Kernel::write_blocks, bytes.size() / 4, stream_.slots, count,
                   bytes.size() / 4 / count, stream_.assign(stream_.row_codes, bytes), to);
  }

  // As word_product() takes them: for each code in the lower half of a row's word, in turn.
  void append_factors(const int8_t* codes, std::vector<int32_t>& out) const {
    for (size_t s = 0; s < ShortLayout::sections; ++s) {
      const size_t bits = ShortLayout::bits.at(s);
      for (const int8_t* end = codes + shape_.dims.at(s); codes < end; codes += 32 / bits) {
        for (size_t bit = 0; bit < 16; bit += bits) {
          const size_t dim = bit / 8 + bit % 8 / bits * 4;
          out.push_back(codes[dim] * 65536 + codes[dim + 2]);
        }
      }
    }
  }

  void stage_queries(std::span<const ScanRequest> requests) {
    std::vector<int32_t> words;
    const std::vector<ShortQuery> queries = short_queries(coder_, part_.dims, requests);
    for (size_t i = 0; i < queries.size(); ++i) {
      const ScanRequest& request = requests[i / requests[0].ranges.size()];
      words.resize(words.size() + weight_words, static_cast<int32_t>(request.least()));
      std::memcpy(&words[words.size() - weight_words],
                  &static_cast<const ShortWeights&>(queries[i]), sizeof(ShortWeights));
      append_factors(queries[i].codes.data(), words);
    }
    stream_.assign<int32_t>(stream_.short_queries, words);
  }

  void launch(std::span<const ScanRequest> requests, ShortBatches& batches) override {
    // For each query, a SeededResult and then its candidates.
    constexpr size_t head = sizeof(SeededResult) / sizeof(Candidate);
    constexpr size_t stride = head + most_seeded_candidates;
    const PassShape pass = stream_.stage(requests, part_);
    stage_queries(requests);
    const size_t items = requests.size() * pass.groups * slot_group;
    const size_t room = requests.size() * count_ * ShortLayout::block_rows;
    const size_t seeds = seeds_for(requests);
    std::vector<Candidate> results(requests.size() * stride);
    stream_.launch(Kernel::short_bounds, items, pass, stream_.requests, stream_.masks, shape_,
                   stream_.short_queries, codes_, blocks_,
                   stream_.bounds.reserve(context_, room * sizeof(uint32_t)),
                   stream_.minima.reserve(context_, room / slots_per_guess * sizeof(Candidate)));
    stream_.launch(
        Kernel::find_seeds, requests.size() * seeds * slot_group, pass, stream_.requests,
        stream_.masks, part_.codes, part_.headers, stream_.minima, seeds,
        stream_.seeds.reserve(context_, most_short_queries * most_seeds * sizeof(Candidate)),
        stream_.results.reserve(context_, results.size() * sizeof(Candidate)), stride);
    stream_.launch(Kernel::find_limits, requests.size() * seeds, pass, shape_,
                   stream_.short_queries, seeds, stream_.seeds, stream_.results, stride);
    stream_.launch(Kernel::refine, items, pass, stream_.requests, stream_.masks, part_.codes,
                   part_.headers, blocks_, stream_.bounds, stream_.results, stride);
    stream_.read<Candidate>(stream_.results, results);
    const std::vector<uint32_t> kept = stream_.kept_by(requests);
    for (size_t i = 0; i < requests.size(); ++i) {
      const Candidate* own = &results[i * stride];
      batches.push_back(batch_from(requests[i], *reinterpret_cast<const SeededResult*>(own),
                                   own + head, kept[i]));
    }
  }

  ScanStream& stream_;
  Context& context_;
  PartView part_;
  const ShortCoder& coder_;
  ShortShape shape_{};
  size_t count_ = 0;
  Buffer codes_;
  Buffer blocks_;
};

}  // namespace

std::unique_ptr<ShortStore> make_short_store(ScanStream& stream, const PartView& part,
                                             const ShortCoder& coder) {
  return std::make_unique<OpenclShortStore>(stream, part, coder);
}

}  // namespace pgexact::opencl
