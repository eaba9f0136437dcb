// The cuda device's passes.
#include <bit>
#include <numeric>

#include "codec/int8/int8_codec.h"
#include "device/cuda/cuda_device.h"
#include "device/cuda/layout.h"
#include "device/cuda/scan_stream.h"
#include "device/gpu/gpu_part.h"
#include "device/gpu/seeded_pass.h"

namespace pgexact::cuda {
namespace {

// Codes × queries in one launch without tensor cores, so that it ends within milliseconds.
constexpr size_t most_plain_bytes = size_t{8} << 30;

// Listing and reading single rows beats a pass over all of them if a sieve keeps under one slot
// in 64. The list has room for twice that, since the share is estimated from a sample.
constexpr size_t slots_per_listed = 64;

// Whether the codec's passes do without tensor cores.
bool is_plain(const CodecSpec& spec) {
  return spec.kind != CodecKind::int8 && spec.kind != CodecKind::tokens;
}

size_t padded_code_bytes(const CodecSpec& spec) {
  return round_up(spec.row_size().code, is_plain(spec) ? plain_chunk : chunk_dims);
}

class CudaPart final : public GpuPart {
 public:
  // With `host`, the codes are in host memory.
  CudaPart(ScanStream& stream, const Codec& codec, size_t columns, Budget* host)
      : GpuPart(codec.spec()),
        stream_(stream),
        host_(host),
        codec_(codec),
        size_(codec.row_size()),
        columns_(columns),
        code_dims_(padded_code_bytes(codec.spec())),
        sample_(columns) {}

  void grow(size_t slots) override {
    DeviceArray<int8_t> codes = codes_.grown(stream_, slots * code_dims_, host_);
    DeviceArray<std::byte> headers = headers_.grown(stream_, slots * size_.header);
    DeviceArray<uint64_t> values = values_.grown(stream_, slots * columns_);
    if (columns_ > 0) {
      check(cudaMemsetAsync(values.data() + slots_ * columns_, no_value,
                            (slots - slots_) * columns_ * sizeof(uint64_t), stream_.get()));
    }
    const size_t kept = slots_ * code_dims_;
    check(cudaMemsetAsync(codes.data() + kept, 0, slots * code_dims_ - kept, stream_.get()));
    const PartView view{codes.data(),     reinterpret_cast<RowCoefficients*>(headers.data()),
                        size_.code,       code_dims_,
                        values.data(),    columns_,
                        size_.header / 4, is_plain(codec_.spec()),
                        host_ != nullptr};
    uint4 free{};
    codec_.mark_free({size_, reinterpret_cast<std::byte*>(&free), nullptr}, 1);
    launch_free_slots(stream_.get(), view, {slots_, slots - slots_}, free);
    stream_.finish();
    sample_.grow(slots);
    codes_ = std::move(codes);
    headers_ = std::move(headers);
    values_ = std::move(values);
    slots_ = slots;
    view_ = view;
  }

  void write(std::span<const uint32_t> slots, const EncodedRows& rows) override {
    launch_write(stream_.get(), view_, stream_.slots.assign(stream_, slots),
                 {rows.size, rows.count, stream_.row_headers.assign(stream_, rows.header_bytes()),
                  stream_.row_codes.assign(stream_, rows.code_bytes())});
    stream_.finish();
  }

  void read(std::span<const uint32_t> slots, RowSpace out) override {
    const std::span headers(out.headers, slots.size() * out.size.header);
    const std::span codes(out.codes, slots.size() * out.size.code);
    launch_read(stream_.get(), view_, stream_.slots.assign(stream_, slots), slots.size(),
                {out.size, stream_.row_headers.reserve(stream_, headers.size()),
                 stream_.row_codes.reserve(stream_, codes.size())});
    stream_.download(headers, stream_.row_headers.data());
    stream_.download(codes, stream_.row_codes.data());
    stream_.finish();
  }

  void write_values(std::span<const uint32_t> slots, std::span<const uint64_t> values) override {
    launch_move_values(stream_.get(), view_, stream_.slots.assign(stream_, slots),
                       {stream_.sieves.assign(stream_, values), values.size()},
                       Direction::into_part);
    sample_.write(slots, values);
    stream_.finish();
  }

  void read_values(std::span<const uint32_t> slots, std::span<uint64_t> out) override {
    launch_move_values(stream_.get(), view_, stream_.slots.assign(stream_, slots),
                       {stream_.sieves.reserve(stream_, out.size()), out.size()},
                       Direction::out_of_part);
    stream_.download(out, stream_.sieves.data());
    stream_.finish();
  }

  std::unique_ptr<ShortStore> make_short_store(const ShortCoder& coder) override {
    return cuda::make_short_store(stream_, view_, sample_, coder);
  }

 private:
  // A pass without tensor cores takes as long for each query as it does for the first.
  size_t most_vectors() const override {
    const size_t widest = view_.is_plain ? most_plain_bytes / (slots_ * code_dims_ + 1) : SIZE_MAX;
    return std::clamp<size_t>(widest, 1, max_pass_queries);
  }

  std::vector<Batch> scan_rows(std::span<const ScanRequest> requests) override {
    if (suits_listed_pass(view_, sample_, requests)) {
      if (std::optional<std::vector<Batch>> batches = scan_listed(requests))
        return *std::move(batches);
    }
    return select(view_.is_plain ? bound_plain(requests) : bound_rows(requests), requests);
  }

  Batch scan_documents(const ScanRequest& request, size_t most_tokens) override {
    float* sums = stream_.row_sums.reserve(stream_, slots_);
    for_each_token_run(request, size_.code, most_tokens, stream_.row_sums,
                       [&](std::span<const ScanRequest> tokens, size_t first, size_t all) {
                         const Pass run = bound_rows(tokens);
                         launch_add_tokens(stream_.get(), run, first, all, sums);
                         stream_.finish();  // the next run writes the same pinned memory
                       });
    const Pass pass = prepare({&request, 1});
    launch_document_bounds(stream_.get(), pass, sums);
    return std::move(select(pass, {&request, 1})[0]);
  }

  // Empty if a sieve keeps more slots than the sample suggested.
  std::optional<std::vector<Batch>> scan_listed(std::span<const ScanRequest> requests) {
    ListedPass pass{prepare_selection(stream_.stage_queries(view_, requests), requests)};
    const size_t width = std::bit_ceil(requests.size());
    pass.most_listed = static_cast<uint32_t>(2 * slots_ / slots_per_listed);
    pass.kept = stream_.kept.reserve(max_pass_queries * sifting_blocks);
    pass.sieves = stream_.sieves.assign(stream_, pack_sieves(requests));
    pass.query_codes = stream_.query_codes.reserve(stream_, width * pass.ranges * code_dims_);
    pass.counts = stream_.listed_counts.reserve(stream_, max_pass_queries);
    pass.listed = stream_.chosen.reserve(stream_, width * pass.most_listed);
    pass.candidates = stream_.minima.reserve(stream_, width * pass.most_listed);
    check(cudaMemsetAsync(pass.counts, 0, pass.queries * sizeof(uint32_t), stream_.get()));
    launch_listed_bounds(stream_.get(), pass);
    launch_select(stream_.get(), pass);
    stream_.finish();
    std::vector<Batch> batches;
    for (size_t i = 0; i < pass.queries; ++i) {
      if (pass.kept[i] > pass.most_listed) return {};
      batches.push_back(batch_of(pass, i, pass.kept[i]));
    }
    return batches;
  }

  SelectingPass prepare_selection(const PassInput& input, std::span<const ScanRequest> requests) {
    PassQuery* queries = stream_.host_queries.reserve(requests.size());
    uint32_t room = 0;
    for (size_t i = 0; i < requests.size(); ++i) {
      queries[i] = {requests[i].from, static_cast<uint32_t>(requests[i].wanted), room};
      room += 2 * queries[i].wanted;
    }
    return {input, queries, stream_.results.reserve(requests.size()), stream_.out.reserve(room),
            stream_.queries.reserve(stream_, max_pass_queries)};
  }

  static Batch batch_of(const SelectingPass& pass, size_t query, uint64_t kept) {
    const Candidate* found = pass.out + pass.host_queries[query].out_offset;
    return {{found, found + pass.results[query].count}, pass.results[query].limit, {}, kept};
  }

  Pass prepare(std::span<const ScanRequest> requests) {
    const size_t count = requests.size();
    Pass pass{prepare_selection(stream_.stage(view_, requests), requests)};
    const PassQuery& last = pass.host_queries[count - 1];
    const uint32_t room = last.out_offset + 2 * last.wanted;
    pass.width = static_cast<uint32_t>(std::max(fragment_queries, std::bit_ceil(count)));
    pass.fragments = stream_.fragments.reserve(stream_, code_dims_ * 2 * pass.width * pass.ranges);
    pass.bounds = stream_.bounds.reserve(stream_, std::bit_ceil(count) * slots_);
    pass.minima = stream_.minima.reserve(stream_, std::bit_ceil(count) * slots_ / slot_group);
    pass.chosen = stream_.chosen.reserve(stream_, std::bit_ceil(room));
    return pass;
  }

  Pass bound_plain(std::span<const ScanRequest> requests) {
    const Pass pass = prepare(requests);
    const size_t size = codec_.query_size();
    const size_t count = size_t{pass.ranges} * pass.queries;
    std::byte* staged = stream_.host_plain_queries.reserve(count * size);
    for (size_t i = 0; i < count; ++i)
      std::ranges::copy(requests[i % pass.queries].query(i / pass.queries), staged + i * size);
    const PlainQueries queries{stream_.plain_queries.assign(stream_, {staged, count * size}), size};
    stream_.upload<RangeQuery>(pass.coefficients, {pass.host_coefficients, count});
    stream_.upload<PassQuery>(pass.device_queries, {pass.host_queries, pass.queries});
    const CodecKind kind = codec_.spec().kind;
    if (kind == CodecKind::l1) launch_l1_bounds(stream_.get(), pass, queries);
    if (kind == CodecKind::bits) launch_bit_bounds(stream_.get(), pass, queries);
    if (kind == CodecKind::sparse) {
      launch_sparse_bounds(stream_.get(), pass, queries,
                           stream_.row_sums.reserve(stream_, std::bit_ceil(pass.queries) * slots_));
    }
    return pass;
  }

  Pass bound_rows(std::span<const ScanRequest> requests) {
    const Pass pass = prepare(requests);
    launch_bounds(stream_.get(), pass);
    return pass;
  }

  std::vector<Batch> select(const Pass& pass, std::span<const ScanRequest> requests) {
    launch_select(stream_.get(), pass);
    stream_.finish();
    std::vector<Batch> batches(pass.queries);
    for (size_t i = 0; i < pass.queries; ++i)
      batches[i] = batch_of(pass, i, stream_.kept_by(requests[i], i));
    return batches;
  }

  ScanStream& stream_;
  Budget* host_;
  const Codec& codec_;
  RowSize size_;
  size_t columns_;
  size_t code_dims_;
  size_t slots_ = 0;
  DeviceArray<int8_t> codes_;
  DeviceArray<std::byte> headers_;
  DeviceArray<uint64_t> values_;
  PartView view_{};
  ValueSample sample_;
};

class CudaScans final : public ScanDevice {
 public:
  CudaScans(int ordinal, Budget& memory) : stream_(ordinal, memory) {}

  PartLimits limits(const Codec& codec) const override {
    const CodecSpec& spec = codec.spec();
    return {padded_code_bytes(spec) + spec.row_size().header, max_slots,
            spec.kind == CodecKind::int8 ? seeded_terms(spec.dims) : ShortCodeTerms{},
            padded_code_bytes(spec)};
  }

  std::unique_ptr<IndexPart> make_part(const Codec& codec, size_t columns) override {
    return std::make_unique<CudaPart>(stream_, codec, columns, nullptr);
  }
  std::unique_ptr<IndexPart> make_split_part(const Codec& codec, size_t columns,
                                             Budget& host) override {
    return std::make_unique<CudaPart>(stream_, codec, columns, &host);
  }

 private:
  ScanStream stream_;
};

}  // namespace

bool suits_listed_pass(const PartView& part, const ValueSample& sample,
                       std::span<const ScanRequest> requests) {
  return !part.is_plain && !part.is_split &&
         std::ranges::all_of(requests, [&](const ScanRequest& request) {
           return !request.sieve.empty() && request.mask.words.empty() &&
                  sample.share_kept(request.sieve) * slots_per_listed <= 1;
         });
}

PassInput ScanStream::stage_queries(const PartView& part, std::span<const ScanRequest> requests) {
  const size_t count = requests.size();
  const std::vector<Range> ranges = pass_ranges(requests);
  RangeQuery* staged = host_coefficients.reserve(ranges.size() * count);
  int16_t* codes = host_codes.reserve(ranges.size() * count * part.dims);
  for (size_t range = 0; range < ranges.size(); ++range) {
    for (size_t i = 0; i < count; ++i) {
      if (part.is_plain) {
        staged[range * count + i] = {static_cast<uint32_t>(ranges[range].first),
                                     static_cast<uint32_t>(ranges[range].end()),
                                     {}};
        continue;
      }
      const Int8Query query(requests[i], range, part.dims);
      staged[range * count + i] = query.for_slots(ranges[range]);
      std::ranges::copy(query.codes, codes + (range * count + i) * part.dims);
    }
  }
  return {part,
          static_cast<uint32_t>(count),
          static_cast<uint32_t>(ranges.size()),
          static_cast<uint32_t>(groups_covering(ranges)),
          staged,
          codes,
          nullptr,
          coefficients.reserve(*this, ranges.size() * max_pass_queries)};
}

PassInput ScanStream::stage(const PartView& part, std::span<const ScanRequest> requests) {
  PassInput input = stage_queries(part, requests);
  const size_t covered = size_t{input.groups} * slot_group;
  const std::vector<uint32_t> words = pass_masks(requests, covered);
  uint32_t* mask_words = words.empty() ? nullptr : masks.assign(*this, words);
  if (has_sieves(requests)) {
    // Room for a power of 2, so that it seldom grows.
    if (words.empty())
      mask_words =
          masks.reserve(*this, std::bit_ceil(input.queries * covered / SlotMask::word_slots));
    launch_sift(get(), part,
                {sieves.assign(*this, pack_sieves(requests)), input.queries, covered,
                 !words.empty(), mask_words, kept.reserve(max_pass_queries * sifting_blocks)});
  }
  input.masks = mask_words;
  return input;
}

uint64_t ScanStream::kept_by(const ScanRequest& request, size_t number) {
  if (request.sieve.empty()) return 0;
  const uint32_t* counts =
      kept.reserve(max_pass_queries * sifting_blocks) + number * sifting_blocks;
  return std::reduce(counts, counts + sifting_blocks, uint64_t{0});
}

std::unique_ptr<ScanDevice> make_scans(int ordinal, Budget& memory) {
  return std::make_unique<CudaScans>(ordinal, memory);
}

}  // namespace pgexact::cuda
