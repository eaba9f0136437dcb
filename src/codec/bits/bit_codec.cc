#include "codec/bits/bit_codec.h"

#include "codec/bits/count_kernel.h"
#include "codec/separate_scans.h"

namespace pgexact {
namespace {

// A Jaccard distance was rounded to a float, unless it is 0 or 1.
Interval distances_at(Metric metric, double bound) {
  if (metric == Metric::hamming || bound == 1) return Interval::of(bound);
  return {bound * (1 - 0x1p-22), bound * (1 + 0x1p-22)};
}

class BitEnclosure final : public Enclosure {
 public:
  BitEnclosure(Metric metric, std::span<const std::byte> query)
      : metric_(metric), query_(query.begin(), query.end()) {}

  std::span<const Interval> distances(const EncodedRows& rows, const void* upcoming) override {
    bounds_.resize(rows.count);
    found_.resize(rows.count);
    simd::bit_bounds(query_, rows, upcoming, bounds_.data());
    for (size_t i = 0; i < rows.count; ++i) found_[i] = distances_at(metric_, bounds_[i]);
    return found_;
  }

 private:
  Metric metric_;
  std::vector<std::byte> query_;
  std::vector<float> bounds_;
  std::vector<Interval> found_;
};

class BitCodec final : public Codec {
 public:
  using Codec::Codec;

  size_t query_size() const override { return sizeof(BitQuery) + round_up(row_size().code, 16); }

  void encode_rows(const Centre& /*centre*/, const Rows& rows, RowSpace out) const override {
    std::ranges::copy(rows.bytes(), out.codes);
    for (size_t i = 0; i < rows.count; ++i)
      reinterpret_cast<BitCount*>(out.headers)[i] = simd::count_bits(rows[i].bytes());
  }

  void mark_free(RowSpace out, size_t count) const override {
    std::fill_n(reinterpret_cast<BitCount*>(out.headers), count, free_bit_slot);
  }

  void append_query(const Centre& /*centre*/, const Vector& query,
                    std::vector<std::byte>& out) const override {
    out.resize(out.size() + query_size());
    auto* head = reinterpret_cast<BitQuery*>(&out[out.size() - query_size()]);
    *head = {simd::count_bits(query.bytes()), spec().metric, 0};
    std::ranges::copy(query.bytes(), reinterpret_cast<std::byte*>(head + 1));
  }

  std::unique_ptr<CpuPass> begin_pass(std::span<const ScanRequest> requests) const override {
    return std::make_unique<SeparateScans<SlotScan>>(requests, &simd::bit_bounds);
  }

  std::unique_ptr<Enclosure> begin_enclosure(std::span<const std::byte> query) const override {
    return std::make_unique<BitEnclosure>(spec().metric, query);
  }

  double least_distance(float bound) const override {
    return distances_at(spec().metric, bound).least;
  }
};

}  // namespace

std::unique_ptr<const Codec> make_bit_codec(const CodecSpec& spec) {
  return std::make_unique<BitCodec>(spec);
}

}  // namespace pgexact
