// The codec of dense vectors: a signed byte for each dimension of a row, and 16 bits for each of a
// query.
//
// A row's header is its RowCoefficients. An encoded query is its BoundCoefficients, then its codes.
// The accessors below are for the devices' kernels, which read both.
#pragma once

#include "codec/codec.h"
#include "codec/int8/formulas.h"

namespace pgexact {

std::unique_ptr<const Codec> make_int8_codec(const CodecSpec& spec);

// The base of a codec whose slots are this one's under some metric.
class OnInt8Rows : public Codec {
 public:
  OnInt8Rows(const CodecSpec& given, Metric metric)
      : Codec(given),
        int8_(make_int8_codec({CodecKind::int8, metric, given.precision, given.dims})) {}

  Centre first_centre(const Vector& row) const override { return int8_->first_centre(row); }
  std::optional<Centre> better_centre(const Centre& current, const EncodedRows& sample,
                                      const Vector& next) const override {
    return int8_->better_centre(current, sample, next);
  }
  void encode_rows(const Centre& centre, const Rows& rows, RowSpace out) const override {
    int8_->encode_rows(centre, rows, out);
  }
  void mark_free(RowSpace out, size_t count) const override { int8_->mark_free(out, count); }
  bool describes(const Centre& centre, const EncodedRows& stored, const Rows& rows) const override {
    return int8_->describes(centre, stored, rows);
  }

 protected:
  const Codec& int8() const { return *int8_; }

 private:
  std::unique_ptr<const Codec> int8_;
};

inline constexpr RowCoefficients free_slot{-1, 0, 0, 0};

inline const RowCoefficients* coefficients_of(const EncodedRows& rows) {
  return reinterpret_cast<const RowCoefficients*>(rows.headers);
}
inline const int8_t* codes_of(const EncodedRows& rows) {
  return reinterpret_cast<const int8_t*>(rows.codes);
}

struct Int8Query {
  Int8Query(std::span<const std::byte> query, size_t dims)
      : coefficients(*reinterpret_cast<const BoundCoefficients*>(query.data())),
        codes(reinterpret_cast<const int16_t*>(&query[sizeof coefficients]), dims) {}
  // A request's query for one of its ranges.
  Int8Query(const ScanRequest& request, size_t range, size_t dims)
      : Int8Query(request.query(range), dims) {}

  static size_t size(size_t dims) {
    return round_up(sizeof(BoundCoefficients) + dims * sizeof(int16_t), 8);
  }

  RangeQuery for_slots(Range slots) const {
    return {static_cast<uint32_t>(slots.first), static_cast<uint32_t>(slots.end()), coefficients};
  }

  BoundCoefficients coefficients;
  std::span<const int16_t> codes;
};

}  // namespace pgexact
