// The cpu device's joins.
#include "device/cpu/cpu_device.h"

#include <algorithm>
#include <cstring>

#include "codec/int8/bounds.h"
#include "codec/int8/encode_rows.h"
#include "codec/int8/screen_kernel.h"
#include "device/cpu/cpu_block.h"
#include "simd/dense.h"
#include "simd/elements.h"
#include "simd/tiles.h"

namespace pgexact {
namespace {

// int8 codes let more pairs through, which rough_bound() turns down cheaply if they are float32. In
// few dimensions, the products are a small part of a pair's cost anyway.
simd::Packing packing_for(Shape shape) {
  return shape.element == Element::float32 && shape.dims >= 128 ? simd::byte_packing()
                                                                : simd::Packing::int16;
}

// For a group of 32 codes, which rounding lengthens by up to 2.83: 137.83 × 236.83 < 2¹⁵.
constexpr CodeLimits query_group_limits{64, 135, NormOf::groups};
constexpr CodeLimits row_group_limits{127, 234, NormOf::groups};

class DenseBlock final : public CpuBlock {
 public:
  DenseBlock(const BlockSpec& spec, Budget& memory, ThreadPool& pool)
      : CpuBlock(spec.shape),
        pool_(pool),
        side_(spec.side),
        packing_(packing_for(spec.shape)),
        code_dims_(spec.shape.dims) {
    const size_t code_size = simd::packed_size(packing_, code_dims_);
    const size_t coded_rows = spec.coded ? simd::stored_rows(spec.cells) : 0;
    share_ = memory.take(spec.cells * spec.shape.row_bytes() +
                         coded_rows * (code_size * sizeof(int16_t) + sizeof(RowCoefficients)));
    values_ = Array<std::byte>(spec.cells * spec.shape.row_bytes());
    codes_ = Array<int16_t>(coded_rows * code_size);
    coefficients_ = Array<RowCoefficients>(coded_rows);
  }

  void write(size_t first, const Rows& rows, const Coding* coding,
             std::span<CodeStats> out) override {
    const auto keep = [&](size_t i, size_t count) {
      std::memcpy(&values_[(first + i) * shape().row_bytes()], rows[i].data,
                  count * shape().row_bytes());
    };
    if (coding == nullptr) return keep(0, rows.count);
    code_dims_ = coding->dims();
    encode_rows(pool_, *coding, limits(), rows, out, [&](size_t i, const int16_t* codes) {
      keep(i, 1);
      store_codes(first + i, codes);
    });
  }

  void read(Range rows, std::byte* out) override { std::ranges::copy(stored(rows).bytes(), out); }

  void encode(Range rows, const Coding& coding, std::span<CodeStats> out) override {
    code_dims_ = coding.dims();
    encode_rows(pool_, coding, limits(), stored(rows), out,
                [&](size_t i, const int16_t* codes) { store_codes(rows.first + i, codes); });
  }

  void set_coefficients(size_t first, std::span<const RowCoefficients> coefficients) override {
    std::copy(coefficients.begin(), coefficients.end(), &coefficients_[first]);
  }

  Rows stored(Range rows) const { return Rows{values_.data(), rows.end(), shape()}.slice(rows); }
  Vector row(size_t index) const { return {&values_[index * shape().row_bytes()], shape()}; }
  size_t match(const PairPart& part, std::vector<Match>& out) const override;

 private:
  CodeLimits limits() const {
    if (packing_ == simd::Packing::vnni) return int8_limits;
    if (packing_ == simd::Packing::int16) return int16_limits;
    return side_ == Side::queries ? query_group_limits : row_group_limits;
  }

  void store_codes(size_t row, const int16_t* codes) {
    const size_t size = simd::packed_size(packing_, code_dims_);
    if (side_ == Side::queries) {
      simd::pack_query(packing_, codes, code_dims_, &codes_[row * size]);
    } else {
      simd::pack_row(packing_, codes, code_dims_, &codes_[simd::panel_offset(row, size)]);
    }
  }

  ThreadPool& pool_;
  Side side_;
  simd::Packing packing_;
  size_t code_dims_;
  Budget::Share share_;
  Array<std::byte> values_;
  Array<int16_t> codes_;
  Array<RowCoefficients> coefficients_;
};

const DenseBlock& own(const VectorBlock& block) { return static_cast<const DenseBlock&>(block); }
const CpuBlock& rows_of(const Pairs& pairs) {
  return static_cast<const CpuBlock&>(pairs.row_block);
}

// Cuts the pairs into so many parts a thread, none too small to be worth waking one for.
std::vector<PairPart> split(const Pairs& pairs, size_t threads, size_t per_thread,
                            std::span<const QueryCoefficients> coefficients = {},
                            std::span<const double> cutoffs = {}) {
  const Shape shape = rows_of(pairs).shape();
  const size_t dims = is_dense(shape.element) ? shape.dims : shape.row_bytes();
  const size_t work = pairs.queries.count * pairs.rows.count * dims;
  const size_t wanted = threads == 1 ? 1 : std::clamp<size_t>(work >> 20, 1, per_thread * threads);
  const size_t query_step = wanted == 1 ? pairs.queries.count : query_multiple;
  const size_t row_parts = divide_up(wanted, divide_up(pairs.queries.count, query_step));
  const size_t row_step =
      round_up(divide_up(pairs.rows.count, row_parts), simd::panel_row_multiple);
  std::vector<PairPart> parts;
  for (size_t q = pairs.queries.first; q < pairs.queries.end(); q += query_step) {
    for (size_t row = pairs.rows.first; row < pairs.rows.end(); row += row_step) {
      parts.push_back({pairs,
                       {q, std::min(query_step, pairs.queries.end() - q)},
                       {row, std::min(row_step, pairs.rows.end() - row)},
                       coefficients,
                       cutoffs});
    }
  }
  return parts;
}

size_t DenseBlock::match(const PairPart& part, std::vector<Match>& out) const {
  const Metric metric = part.pairs.metric;
  const auto& queries = part.query_block<DenseBlock>();
  const Sum sum = sum_for(metric);
  const auto verify = [&](size_t q, size_t i) {
    part.offer(q, i, distance_from(metric, raw_sums(sum, queries.row(q), row(i))), out);
  };
  const auto roughly_beyond = [&](size_t q, size_t i) {
    return std::isfinite(part.cutoff(q)) &&
           rough_bound(metric, static_cast<const float*>(queries.row(q).data),
                       static_cast<const float*>(row(i).data), shape().dims) > part.cutoff(q);
  };
  if (part.coefficients.empty()) {
    for (size_t i = part.rows.first; i < part.rows.end(); ++i) {
      for (size_t q = part.queries.first; q < part.queries.end(); ++q) verify(q, i);
    }
    return part.queries.count * part.rows.count;
  }
  std::vector<Pair> passed;
  simd::screen(
      {queries.codes_.data(), &part.coefficients[part.queries.first - part.pairs.queries.first],
       part.queries.first, part.queries.count, codes_.data(), coefficients_.data(), part.rows.first,
       part.rows.count, code_dims_, packing_},
      passed);
  for (const auto [q, i] : passed) {
    if (packing_ == simd::Packing::int16 || !roughly_beyond(q, i)) verify(q, i);
  }
  return passed.size();
}

// How much faster than with AVX2 this host screens, roughly.
size_t screening_speed() {
  if (simd::byte_packing() != simd::Packing::vnni) return 1;
  return simd::has_tiles() ? 8 : 2;
}

class CpuJoins final : public JoinDevice {
 public:
  CpuJoins(ThreadPool& pool, Budget& memory) : pool_(pool), memory_(memory) {}

  SliceLimits limits() const override {
    const size_t threads = pool_.size();
    return {query_multiple * threads, threads * screening_speed() << 27, threads << 25,
            threads << 18, 1};
  }

  ProjectionCosts projection_costs() const override {
    const auto speed = static_cast<double>(screening_speed());
    // Part of a fit runs on one thread.
    return {5 * speed, speed * (5 + 2 * static_cast<double>(pool_.size())), 40 * speed};
  }

  ThreadPool& threads() override { return pool_; }

  std::unique_ptr<VectorBlock> make_block(const BlockSpec& spec) override {
    switch (spec.shape.element) {
      case Element::float32:
      case Element::float64:
        break;
      case Element::bit:
        return spec.metric == Metric::subset ? make_pattern_block(spec, memory_)
                                             : make_bit_block(spec, memory_);
      case Element::sparse:
        return make_sparse_block(spec, memory_, pool_);
    }
    return std::make_unique<DenseBlock>(spec, memory_, pool_);
  }

  std::optional<Effort> match(const Pairs& pairs, std::span<const QueryCoefficients> coefficients,
                              std::span<const double> cutoffs, const Nearest& /*nearest*/,
                              std::vector<Match>& out) override {
    const std::vector<PairPart> parts = split(pairs, pool_.size(), 4, coefficients, cutoffs);
    std::vector<std::vector<Match>> found(parts.size());
    std::atomic<size_t> verified = 0;
    pool_.run(parts.size(),
              [&](size_t i) { verified += rows_of(pairs).match(parts[i], found[i]); });
    out.clear();
    for (const std::vector<Match>& some : found) out.insert(out.end(), some.begin(), some.end());
    return out.size() <= limits().matches ? std::optional(Effort{verified}) : std::nullopt;
  }

  void dense_sums(const Pairs& pairs, std::span<double> out) override {
    // A part widens its queries anew, and all take equally long, so there are fewer than for a
    // match.
    const std::vector<PairPart> parts = split(pairs, pool_.size(), 2);
    pool_.run(parts.size(), [&](size_t i) {
      const PairPart& part = parts[i];
      const Vector a = own(pairs.query_block).row(part.queries.first);
      const Vector b = own(pairs.row_block).row(part.rows.first);
      double* corner = &out[(part.queries.first - pairs.queries.first) * pairs.rows.count +
                            (part.rows.first - pairs.rows.first)];
      with_elements(a.shape.element, a.data, [&]<class T>(const T* values) {
        simd::dense_sums(simd::DenseTask<T>{sum_for(pairs.metric), values, part.queries.count,
                                            static_cast<const T*>(b.data), part.rows.count,
                                            a.shape.dims, corner, pairs.rows.count});
      });
    });
  }

  void add_rows(const VectorBlock& block, const Groups& groups, std::span<double> sums) override {
    const size_t step = divide_up(groups.ends.size(), 4 * pool_.size());
    pool_.run(divide_up(groups.ends.size(), step), [&](size_t part) {
      for (size_t i = part * step; i < std::min(groups.ends.size(), (part + 1) * step); ++i) {
        for (size_t at = i == 0 ? 0 : groups.ends[i - 1]; at < groups.ends[i]; ++at) {
          const Vector row = own(block).row(groups.members[at]);
          with_elements(row.shape.element, row.data, [&](const auto* values) {
            simd::add(values, row.shape.dims, &sums[i * row.shape.dims]);
          });
        }
      }
    });
  }

 private:
  ThreadPool& pool_;
  Budget& memory_;
};

}  // namespace

Rows dense_rows(const VectorBlock& block, Range rows) { return own(block).stored(rows); }

std::unique_ptr<JoinDevice> make_cpu_joins(ThreadPool& pool, Budget& memory) {
  return std::make_unique<CpuJoins>(pool, memory);
}

}  // namespace pgexact
