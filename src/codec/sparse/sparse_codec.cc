#include "codec/sparse/sparse_codec.h"

#include "codec/int8/bounds.h"
#include "codec/sparse/sparse_pass.h"

namespace pgexact {
namespace {

// With these, no product of two scales underflows, and nor does a cosine's sum by enough to matter.
constexpr double least_scale = 1e-15;
constexpr double least_cosine_norm = 1e-12;

// A vector as a row or a query is coded.
class Magnitudes {
 public:
  Magnitudes(Metric metric, const Vector& given) : vector_(checked_sparse_at(given.data)) {
    const Sums sums = sparse_sums(Sum::absolute_difference, vector_, {});
    const double length = std::sqrt(sums.aa);
    if (!(length <= largest_coded_norm) || (metric == Metric::cosine && length < least_cosine_norm))
      return;
    factor_ = metric == Metric::cosine ? 1 / length : 1;
    const bool has_size = metric == Metric::l2 || metric == Metric::l1;
    size_ = has_size ? static_cast<float>(sparse_size(metric, sums.aa, sums.main)) : 0;
  }

  float size() const { return size_; }
  Range all() const { return {0, vector_.count}; }

  // Calls use(place in the range, key, code) for these non-zeros, and returns the codes' scale.
  template <class Use>
  float encode(Range range, uint32_t dims, Use use) const {
    if (size_ == INFINITY) return 0;
    const float* values = vector_.values + range.first;
    const double largest = max_magnitude({values, {Element::float32, range.count}}) * factor_;
    const auto scale = static_cast<float>(std::max(largest / 254.99, least_scale));
    const double per_unit = factor_ / scale;
    for (size_t i = 0; i < range.count; ++i) {
      use(i, sparse_key(vector_.places[range.first + i], values[i], dims),
          static_cast<uint8_t>(std::ceil(std::abs(values[i]) * per_unit)));
    }
    return scale;
  }

 private:
  SparseVector vector_;
  double factor_ = 1;
  float size_ = INFINITY;
};

class SparseCodec final : public Codec {
 public:
  explicit SparseCodec(const CodecSpec& given)
      : Codec(given),
        allowance_(rounding_allowance(given.metric, given.precision,
                                      std::min<size_t>(given.dims, 2 * max_nonzeros))) {}

  size_t query_size() const override { return sizeof(SparseQuery); }

  size_t slots_for(const Rows& rows) const override {
    return std::max<size_t>(1, divide_up(checked_sparse_at(rows.data).count, slot_nonzeros));
  }

  void encode_rows(const Centre& /*centre*/, const Rows& rows, RowSpace out) const override {
    const Magnitudes row(spec().metric, rows[0]);
    for (size_t slot = 0; slot < slots_for(rows); ++slot) {
      SparseCode& code = reinterpret_cast<SparseCode*>(out.codes)[slot] = {};
      const float scale = row.encode(Range{slot * slot_nonzeros, slot_nonzeros}.within(row.all()),
                                     spec().dims, [&](size_t i, uint16_t key, uint8_t magnitude) {
                                       code.keys[i] = key;
                                       code.magnitudes[i] = magnitude;
                                     });
      reinterpret_cast<SparseHeader*>(out.headers)[slot] = {scale, slot == 0 ? row.size() : -1};
    }
  }

  void mark_free(RowSpace out, size_t count) const override {
    std::fill_n(reinterpret_cast<SparseHeader*>(out.headers), count, free_sparse_slot);
  }

  size_t later_slots(const EncodedRows& rows) const override {
    const std::span headers(sparse_headers(rows), rows.count);
    return static_cast<size_t>(std::ranges::find_if_not(headers, is_later_slot) - headers.begin());
  }

  void append_query(const Centre& /*centre*/, const Vector& query,
                    std::vector<std::byte>& out) const override {
    out.resize(out.size() + query_size());
    auto& coded = reinterpret_cast<SparseQuery&>(out[out.size() - query_size()]);
    const Magnitudes own(spec().metric, query);
    coded.metric = spec().metric;
    coded.size = own.size();
    coded.scale = own.encode(own.all(), spec().dims, [&](size_t, uint16_t key, uint8_t magnitude) {
      coded.magnitudes[key] = std::max(coded.magnitudes[key], magnitude);
    });
  }

  std::unique_ptr<CpuPass> begin_pass(std::span<const ScanRequest> requests) const override {
    return begin_sparse_pass(requests);
  }

  std::unique_ptr<Enclosure> begin_enclosure(std::span<const std::byte> query) const override {
    return begin_sparse_enclosure(*this, query);
  }

  // Rows that share no dimension with the query get exactly their distance under cosine and the
  // inner product, so that a search need not verify them all.
  double least_distance(float bound) const override {
    const Metric metric = spec().metric;
    if (metric == Metric::l1) return std::fmax(bound - 1e-30, 0) * (1 - allowance_);
    if (metric == Metric::l2) return std::sqrt(std::fmax(bound - 1e-30, 0)) * (1 - allowance_);
    const double negated_product = bound / 2.0 * (1 + allowance_);
    return metric == Metric::cosine ? std::fmax(1 + negated_product, 0) : negated_product;
  }

 private:
  double allowance_;
};

}  // namespace

std::unique_ptr<const Codec> make_sparse_codec(const CodecSpec& spec) {
  return std::make_unique<SparseCodec>(spec);
}

}  // namespace pgexact
