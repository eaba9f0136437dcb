#include "codec/int8/enclosure.h"

#include "codec/int8/bounds.h"
#include "codec/int8/dots_kernel.h"
#include "codec/int8/int8_codec.h"

namespace pgexact {
namespace {

class Int8Enclosure final : public Enclosure {
 public:
  Int8Enclosure(const CodecSpec& spec, const Int8Query& query)
      : metric_(spec.metric),
        allowance_(rounding_allowance(spec.metric, spec.precision, spec.dims)),
        coefficients_(query.coefficients),
        codes_(query.codes) {}

  std::span<const Interval> distances(const EncodedRows& rows, const void* upcoming) override {
    dots_.resize(rows.count);
    found_.resize(rows.count);
    simd::code_dots(codes_, codes_of(rows), rows.count, upcoming, dots_.data());
    for (size_t i = 0; i < rows.count; ++i) {
      const RowCoefficients& row = coefficients_of(rows)[i];
      const float bound = bound_of(candidate_for(coefficients_, row, dots_[i], 0));
      found_[i] =
          bound > -INFINITY
              ? Interval{distance_bound(metric_, bound, allowance_),
                         greatest_distance(metric_, coefficients_, row, dots_[i], allowance_)}
              : Interval::not_null();
    }
    return found_;
  }

 private:
  Metric metric_;
  double allowance_;
  BoundCoefficients coefficients_;
  simd::SplitQuery codes_;
  std::vector<int32_t> dots_;
  std::vector<Interval> found_;
};

}  // namespace

std::unique_ptr<Enclosure> begin_int8_enclosure(const CodecSpec& spec,
                                                std::span<const std::byte> query) {
  return std::make_unique<Int8Enclosure>(spec, Int8Query(query, spec.dims));
}

}  // namespace pgexact
