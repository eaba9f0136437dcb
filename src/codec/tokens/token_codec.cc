#include "codec/tokens/token_codec.h"

#include "codec/int8/int8_codec.h"
#include "codec/tokens/formulas.h"
#include "codec/tokens/token_pass.h"

namespace pgexact {
namespace {

// A larger extent only loosens a bound.
void set_later(RowCoefficients& row, bool is_later) {
  if (is_later_token(row) != is_later) row.extent = as_float(as_uint(row.extent) + 1);
}

// One slot says nothing of how far a document is at most.
class OpenEnclosure final : public Enclosure {
 public:
  std::span<const Interval> distances(const EncodedRows& rows, const void* /*upcoming*/) override {
    found_.resize(rows.count, Interval::not_null());
    return found_;
  }

 private:
  std::vector<Interval> found_;
};

class TokenCodec final : public OnInt8Rows {
 public:
  explicit TokenCodec(const CodecSpec& given) : OnInt8Rows(given, Metric::inner_product) {}

  size_t query_size() const override { return int8().query_size(); }

  void encode_rows(const Centre& centre, const Rows& rows, RowSpace out) const override {
    int8().encode_rows(centre, rows, out);
    for (size_t i = 0; i < rows.count; ++i)
      set_later(reinterpret_cast<RowCoefficients*>(out.headers)[i], i > 0);
  }

  size_t later_slots(const EncodedRows& rows) const override {
    const std::span headers(coefficients_of(rows), rows.count);
    return static_cast<size_t>(std::ranges::find_if_not(headers, is_later_token) - headers.begin());
  }

  bool describes(const Centre& centre, const EncodedRows& stored, const Rows& rows) const override {
    return later_slots(stored) == 0 &&
           later_slots(stored.slice({1, rows.count - 1})) == rows.count - 1 &&
           int8().describes(centre, stored, rows);
  }

  void append_query(const Centre& centre, const Vector& query,
                    std::vector<std::byte>& out) const override {
    int8().append_query(centre, query, out);
  }

  std::unique_ptr<CpuPass> begin_pass(std::span<const ScanRequest> requests) const override {
    return begin_token_pass(requests, spec().dims);
  }

  std::unique_ptr<Enclosure> begin_enclosure(std::span<const std::byte> /*query*/) const override {
    return std::make_unique<OpenEnclosure>();
  }

  double least_distance(float bound) const override { return bound; }
};

}  // namespace

std::unique_ptr<const Codec> make_token_codec(const CodecSpec& spec) {
  return std::make_unique<TokenCodec>(spec);
}

TokenRequests::TokenRequests(const ScanRequest& request, size_t dims)
    : queries_(request.queries.size()) {
  const size_t size = Int8Query::size(dims);
  std::byte* to = queries_.data();
  for (size_t at = 0; at < request.query(0).size(); at += size) {
    requests_.push_back({request.ranges, {to, request.ranges.size() * size}, 0, 1});
    for (size_t range = 0; range < request.ranges.size(); ++range)
      to = std::ranges::copy(request.query(range).subspan(at, size), to).out;
  }
}

}  // namespace pgexact
