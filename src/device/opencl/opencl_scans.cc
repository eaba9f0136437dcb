// The opencl device's passes. The host selects the candidates.
#include <bit>

#include "codec/int8/int8_codec.h"
#include "device/gpu/gpu_part.h"
#include "device/gpu/seeded_pass.h"
#include "device/opencl/opencl_device.h"
#include "device/opencl/scan_stream.h"

namespace pgexact::opencl {
namespace {

// Appends a request as the kernels read it, a whole number of chunks long.
void pack(const ScanRequest& request, std::span<const Range> ranges, size_t dims,
          std::vector<int32_t>& out) {
  const auto add_bytes = [&]<class T>(const T& value) {
    out.resize(out.size() + sizeof(T) / 4);
    std::memcpy(&out[out.size() - sizeof(T) / 4], &value, sizeof(T));
  };
  for (size_t i = 0; i < ranges.size(); ++i) {
    const std::span<const int16_t> codes = Int8Query(request, i, dims).codes;
    out.insert(out.end(), codes.begin(), codes.end());
    out.resize(round_up(out.size(), chunk_dims));
  }
  add_bytes(request.from);
  for (size_t i = 0; i < ranges.size(); ++i) {
    add_bytes(Int8Query(request, i, dims).for_slots(ranges[i]));
  }
  out.resize(round_up(out.size(), chunk_dims));
}

class OpenclPart final : public GpuPart {
 public:
  OpenclPart(ScanStream& stream, const CodecSpec& codec, size_t columns)
      : GpuPart(codec),
        stream_(stream),
        context_(stream.context()),
        has_tokens_(codec.has_tokens()),
        dims_(codec.dims),
        columns_(columns),
        chunks_(divide_up(dims_, chunk_dims)) {}

  void grow(size_t slots) override {
    Buffer codes;
    Buffer headers;
    stream_.copy(codes_, codes.reserve(context_, code_bytes(slots)), code_bytes(slots_));
    stream_.copy(headers_, headers.reserve(context_, slots * sizeof(RowCoefficients)),
                 slots_ * sizeof(RowCoefficients));
    stream_.fill(codes, code_bytes(slots_) / 4, code_bytes(slots - slots_) / 4, uint32_t{0});
    stream_.fill(headers, slots_, slots - slots_, free_slot);
    Buffer values;
    stream_.copy(values_, values.reserve(context_, slots * columns_ * sizeof(uint64_t)),
                 slots_ * columns_ * sizeof(uint64_t));
    if (columns_ > 0)
      stream_.fill(values, slots_ * columns_, (slots - slots_) * columns_, no_value);
    stream_.finish();
    values_ = std::move(values);
    codes_ = std::move(codes);
    headers_ = std::move(headers);
    slots_ = slots;
  }

  void write(std::span<const uint32_t> slots, const EncodedRows& rows) override {
    stream_.assign(stream_.row_headers, rows.header_bytes());
    stream_.assign(stream_.row_codes, rows.code_bytes());
    move_rows(Direction::into_part, slots);
  }

  void read(std::span<const uint32_t> slots, RowSpace out) override {
    const std::span headers(out.headers, slots.size() * out.size.header);
    const std::span codes(out.codes, slots.size() * out.size.code);
    stream_.row_headers.reserve(context_, headers.size());
    stream_.row_codes.reserve(context_, codes.size());
    move_rows(Direction::out_of_part, slots);
    stream_.read(stream_.row_headers, headers);
    stream_.read(stream_.row_codes, codes);
  }

  void write_values(std::span<const uint32_t> slots, std::span<const uint64_t> values) override {
    stream_.assign(stream_.sieves, values);
    move_values(Direction::into_part, slots);
  }

  void read_values(std::span<const uint32_t> slots, std::span<uint64_t> out) override {
    stream_.sieves.reserve(context_, out.size_bytes());
    move_values(Direction::out_of_part, slots);
    stream_.read(stream_.sieves, out);
  }

  std::unique_ptr<ShortStore> make_short_store(const ShortCoder& coder) override {
    return opencl::make_short_store(stream_, view(), coder);
  }

 private:
  enum class Direction { into_part, out_of_part };

  // The bounds take four bytes a slot for each query vector, and should stay well under the codes:
  // a 24th of them for rows, and a quarter for the many tokens of a document.
  size_t most_vectors() const override {
    return std::clamp<size_t>(has_tokens_ ? chunks_ : chunks_ / 6, 1, 8);
  }

  std::vector<Batch> scan_rows(std::span<const ScanRequest> requests) override {
    return select(bound_rows(requests), requests);
  }

  size_t code_bytes(size_t slots) const { return slots * chunks_ * chunk_dims; }

  PartView view() const { return {codes_, headers_, values_, dims_, columns_}; }

  void move_values(Direction direction, std::span<const uint32_t> slots) {
    stream_.launch(Kernel::move_values, slots.size() * columns_, direction == Direction::into_part,
                   values_, columns_, stream_.assign(stream_.slots, slots), slots.size() * columns_,
                   stream_.sieves);
    stream_.finish();
  }

  void move_rows(Direction direction, std::span<const uint32_t> slots) {
    stream_.launch(Kernel::move_rows, slots.size() * chunks_, direction == Direction::into_part,
                   codes_, headers_, dims_, stream_.assign(stream_.slots, slots), slots.size(),
                   stream_.row_codes, stream_.row_headers);
    stream_.finish();
  }

  PassShape bound_rows(std::span<const ScanRequest> requests) {
    const PassShape pass = stream_.stage(requests, view());
    const size_t groups = requests.size() * pass.groups;
    stream_.launch(Kernel::bounds, groups * slot_group, pass, stream_.requests, stream_.masks,
                   codes_, headers_,
                   stream_.bounds.reserve(context_, requests.size() * slots_ * sizeof(uint32_t)),
                   stream_.minima.reserve(context_, groups * sizeof(Candidate)));
    return pass;
  }

  Batch scan_documents(const ScanRequest& request, size_t most_tokens) override {
    Buffer& sums = stream_.document_sums.reserve(context_, slots_ * sizeof(float));
    for_each_token_run(request, dims_, most_tokens, sums,
                       [&](std::span<const ScanRequest> tokens, size_t first, size_t all) {
                         const PassShape run = bound_rows(tokens);
                         stream_.launch(Kernel::add_tokens, run.groups * slot_group, run, first,
                                        all, headers_, stream_.bounds, sums);
                       });
    const PassShape pass = stream_.stage({&request, 1}, view());
    stream_.launch(Kernel::document_bounds, pass.groups * slot_group, pass, stream_.requests,
                   stream_.masks, headers_, sums, stream_.bounds, stream_.minima);
    return std::move(select(pass, {&request, 1})[0]);
  }

  std::vector<Batch> select(const PassShape& pass, std::span<const ScanRequest> requests) {
    std::vector<Candidate> minima(requests.size() * pass.groups);
    stream_.read<Candidate>(stream_.minima, minima);
    std::vector<Batch> batches = select_by_minima(
        requests, minima, [&](std::span<const uint32_t> chosen, std::span<uint32_t> out) {
          stream_.launch(Kernel::gather, out.size(), stream_.bounds,
                         stream_.assign(stream_.groups, chosen),
                         stream_.gathered.reserve(context_, std::bit_ceil(out.size_bytes())));
          stream_.read(stream_.gathered, out);
        });
    const std::vector<uint32_t> kept = stream_.kept_by(requests);
    for (size_t i = 0; i < batches.size(); ++i) batches[i].kept = kept[i];
    return batches;
  }

  ScanStream& stream_;
  Context& context_;
  bool has_tokens_;
  size_t dims_;
  size_t columns_;
  size_t chunks_;
  size_t slots_ = 0;
  Buffer codes_;
  Buffer headers_;
  Buffer values_;
};

class OpenclScans final : public ScanDevice {
 public:
  explicit OpenclScans(Context& context) : stream_(context) {}

  PartLimits limits(const Codec& codec) const override {
    // The codes are an index part's largest buffer.
    const size_t code_bytes = round_up(codec.spec().dims, chunk_dims);
    const size_t groups = stream_.context().largest_buffer / code_bytes / slot_group;
    PartLimits limits{code_bytes + sizeof(RowCoefficients),
                      std::min(max_slots, groups * slot_group)};
    switch (codec.spec().kind) {
      case CodecKind::int8: {
        const bool is_gpu = (property<cl_device_type>(stream_.context().device, CL_DEVICE_TYPE) &
                             CL_DEVICE_TYPE_GPU) != 0;
        limits.short_codes = seeded_terms(code_bytes);
        if (!is_gpu) limits.short_codes.least_rows = 0;
        return limits;
      }
      case CodecKind::tokens:
        return limits;
      case CodecKind::l1:
      case CodecKind::bits:
      case CodecKind::sparse:
        break;
    }
    return {};
  }

  std::unique_ptr<IndexPart> make_part(const Codec& codec, size_t columns) override {
    return std::make_unique<OpenclPart>(stream_, codec.spec(), columns);
  }

 private:
  ScanStream stream_;
};

}  // namespace

PassShape ScanStream::stage(std::span<const ScanRequest> given, const PartView& part) {
  const size_t dims = part.dims;
  const std::vector<Range> ranges = pass_ranges(given);
  const size_t group_count = groups_covering(ranges);
  std::vector<int32_t> packed;
  for (const ScanRequest& request : given) pack(request, ranges, dims, packed);
  assign<int32_t>(requests, packed);
  const std::vector<uint32_t> words = pass_masks(given, group_count * slot_group);
  masks.reserve(context(), has_sieves(given) ? given.size() * group_count * slot_group / 8 : 0);
  if (!words.empty()) assign<uint32_t>(masks, words);
  const auto narrow = [](size_t count) { return static_cast<uint32_t>(count); };
  PassShape pass{narrow(divide_up(dims, chunk_dims)),
                 narrow(packed.size() / given.size() / chunk_dims),
                 narrow(given.size()),
                 narrow(ranges.size()),
                 narrow(group_count),
                 words.empty() ? 0U : 1U};
  if (!has_sieves(given)) return pass;
  fill(kept.reserve(context(), given.size() * sizeof(uint32_t)), 0, given.size(), uint32_t{0});
  launch(Kernel::sift, given.size() * divide_up(group_count, 8) * slot_group, pass,
         assign<uint64_t>(sieves, pack_sieves(given)), part.values, part.columns, masks, kept);
  pass.masked = 1;
  return pass;
}

std::vector<uint32_t> ScanStream::kept_by(std::span<const ScanRequest> given) const {
  std::vector<uint32_t> counts(given.size());
  if (has_sieves(given)) read<uint32_t>(kept, counts);
  for (size_t i = 0; i < given.size(); ++i) counts[i] *= given[i].sieve.empty() ? 0 : 1;
  return counts;
}

std::unique_ptr<ScanDevice> make_scans(Context& context) {
  return std::make_unique<OpenclScans>(context);
}

}  // namespace pgexact::opencl
