#include "codec/int8/int8_codec.h"

#include "codec/int8/bounds.h"
#include "codec/int8/cpu_pass.h"
#include "codec/int8/enclosure.h"
#include "codec/int8/recentre.h"

namespace pgexact {
namespace {

class Int8Codec final : public Codec {
 public:
  explicit Int8Codec(const CodecSpec& given)
      : Codec(given),
        dims_(given.dims),
        allowance_(rounding_allowance(given.metric, given.precision, given.dims)) {}

  size_t query_size() const override { return Int8Query::size(dims_); }

  Centre first_centre(const Vector& row) const override { return centre_at(spec().metric, row); }
  std::optional<Centre> better_centre(const Centre& current, const EncodedRows& sample,
                                      const Vector& next) const override {
    return recentre(current, sample, next);
  }
  bool lean_together(const EncodedRows& one, const EncodedRows& other) const override {
    return codes_lean_together({codes_of(one), dims_}, {codes_of(other), dims_});
  }
  double coarseness(const EncodedRows& row) const override { return coefficients_of(row)->error; }

  void encode_rows(const Centre& centre, const Rows& rows, RowSpace out) const override {
    Quantiser quantiser(centre, int8_limits);
    std::vector<int16_t> wide(dims_);
    for (size_t i = 0; i < rows.count; ++i) {
      reinterpret_cast<RowCoefficients*>(out.headers)[i] =
          row_coefficients(centre.metric, quantiser.encode(rows[i], wide.data()));
      std::ranges::transform(wide, out.from(i).codes,
                             [](int16_t code) { return static_cast<std::byte>(code); });
    }
  }

  void mark_free(RowSpace out, size_t count) const override {
    std::fill_n(reinterpret_cast<RowCoefficients*>(out.headers), count, free_slot);
  }

  bool describes(const Centre& centre, const EncodedRows& stored, const Rows& rows) const override {
    for (size_t i = 0; i < rows.count; ++i) {
      if (!describes_one(centre, stored.slice({i, 1}), rows[i])) return false;
    }
    return true;
  }

  void append_query(const Centre& centre, const Vector& query,
                    std::vector<std::byte>& out) const override {
    // A dot product must fit int32: |query · row| ≤ |query| × 127 √dims, and rounding adds at most
    // √dims / 2 to |query|.
    const double root = std::sqrt(static_cast<double>(dims_));
    Quantiser quantiser(centre,
                        {int16_limits.element, 2.1e9 / (int8_limits.element * root) - root});
    out.resize(out.size() + query_size());
    auto* coefficients = reinterpret_cast<BoundCoefficients*>(&out[out.size() - query_size()]);
    const CodeStats stats = quantiser.encode(query, reinterpret_cast<int16_t*>(coefficients + 1));
    *coefficients = bound_coefficients(centre.metric, stats, allowance_);
  }

  std::unique_ptr<CpuPass> begin_pass(std::span<const ScanRequest> requests) const override {
    return begin_int8_pass(requests, dims_);
  }

  std::unique_ptr<Enclosure> begin_enclosure(std::span<const std::byte> query) const override {
    return begin_int8_enclosure(spec(), query);
  }

  double least_distance(float bound) const override {
    return distance_bound(spec().metric, bound, allowance_);
  }

 private:
  // The stored coefficients must bound the stored codes' real error. They need not be the bits that
  // this CPU would give, since another may round an element the other way.
  static bool describes_one(const Centre& centre, const EncodedRows& stored, const Vector& row) {
    const RowCoefficients& given = *coefficients_of(stored);
    const RowCoefficients due = row_coefficients(
        centre.metric, Quantiser(centre, int8_limits).measure(row, given.scale, codes_of(stored)));
    const auto near = [](float x, float y, float room) {
      return x == y || std::abs(x - y) <= room;
    };
    return near(due.error, given.error, 1e-4F * due.error + 1e-9F * due.scale) &&
           near(due.extent, given.extent,
                1e-3F * due.extent + 1e-18F * due.scale * due.scale + 1e-44F) &&
           near(due.offset, given.offset, 1e-6F * (std::abs(due.offset) + due.extent));
  }

  size_t dims_;
  double allowance_;
};

}  // namespace

std::unique_ptr<const Codec> make_int8_codec(const CodecSpec& spec) {
  return std::make_unique<Int8Codec>(spec);
}

}  // namespace pgexact
