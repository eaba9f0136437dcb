#include "codec/l1/l1_codec.h"

#include "codec/int8/bounds.h"
#include "codec/int8/int8_codec.h"
#include "codec/l1/difference_kernel.h"
#include "codec/separate_scans.h"

namespace pgexact {
namespace {

const L1Query& l1_query(std::span<const std::byte> query) {
  return *reinterpret_cast<const L1Query*>(query.data());
}

void sum_rows(std::span<const std::byte> query, const EncodedRows& rows, const void* upcoming,
              float* out) {
  simd::absolute_differences(reinterpret_cast<const float*>(&l1_query(query) + 1), rows, upcoming,
                             out);
}

class L1Enclosure final : public Enclosure {
 public:
  L1Enclosure(std::span<const std::byte> query, double allowance)
      : query_(query.begin(), query.end()), allowance_(allowance) {}

  std::span<const Interval> distances(const EncodedRows& rows, const void* upcoming) override {
    sums_.resize(rows.count);
    found_.resize(rows.count);
    sum_rows(query_, rows, upcoming, sums_.data());
    for (size_t i = 0; i < rows.count; ++i) {
      const double margin = l1_margin(l1_query(query_), coefficients_of(rows)[i], sums_[i]);
      found_[i] = std::isfinite(margin)
                      ? Interval{std::max(sums_[i] - margin, 0.0) * (1 - allowance_),
                                 (sums_[i] + margin) * (1 + allowance_)}
                      : Interval::not_null();
    }
    return found_;
  }

 private:
  std::vector<std::byte> query_;
  double allowance_;
  std::vector<float> sums_;
  std::vector<Interval> found_;
};

class L1Codec final : public OnInt8Rows {
 public:
  explicit L1Codec(const CodecSpec& given)
      : OnInt8Rows(given, Metric::l2),
        allowance_(rounding_allowance(given.metric, given.precision, given.dims)) {}

  size_t query_size() const override {
    return sizeof(L1Query) + round_up(spec().dims, 16) * sizeof(float);
  }

  void append_query(const Centre& centre, const Vector& query,
                    std::vector<std::byte>& out) const override {
    out.resize(out.size() + query_size());
    auto* head = reinterpret_cast<L1Query*>(&out[out.size() - query_size()]);
    const auto dims = static_cast<float>(spec().dims);
    *head = {INFINITY, 1.0001F * std::sqrt(dims), (dims + 8) * 0x1p-23F, 0};
    if (!(norm(query) <= largest_coded_norm)) return;
    std::vector<double> residual(spec().dims);
    query.copy_to(residual.data());
    double length = 0;
    for (size_t i = 0; i < residual.size(); ++i) {
      residual[i] -= centre.point[i];
      reinterpret_cast<float*>(head + 1)[i] = static_cast<float>(residual[i]);
      length += std::abs(residual[i]);
    }
    head->error = static_cast<float>(length * 0x1p-22 + 1e-30);
  }

  std::unique_ptr<CpuPass> begin_pass(std::span<const ScanRequest> requests) const override {
    const auto bounds = [](std::span<const std::byte> query, const EncodedRows& rows,
                           const void* upcoming, float* out) {
      sum_rows(query, rows, upcoming, out);
      for (size_t i = 0; i < rows.count; ++i)
        out[i] = l1_bound(l1_query(query), coefficients_of(rows)[i], out[i]);
    };
    return std::make_unique<SeparateScans<SlotScan>>(requests, bounds);
  }

  std::unique_ptr<Enclosure> begin_enclosure(std::span<const std::byte> query) const override {
    return std::make_unique<L1Enclosure>(query, allowance_);
  }

  double least_distance(float bound) const override {
    return std::fmax(bound, 0) * (1 - allowance_);
  }

 private:
  double allowance_;
};

}  // namespace

std::unique_ptr<const Codec> make_l1_codec(const CodecSpec& spec) {
  return std::make_unique<L1Codec>(spec);
}

}  // namespace pgexact
