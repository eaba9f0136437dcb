#include "codec/short/fit.h"

#include <numeric>

#include "codec/int8/int8_codec.h"

namespace pgexact {
namespace {

constexpr size_t trial_queries = 256;
constexpr size_t first_section_dims = 32;

FloatMatrix unit_rows(const EncodedRows& sample) {
  const size_t dims = sample.size.code;
  FloatMatrix rows = padded_rows(sample.count, dims);
  for (size_t i = 0; i < sample.count; ++i) {
    std::copy_n(codes_of(sample) + i * dims, dims, rows[i]);
    scale_to_unit(rows[i], dims);
  }
  return rows;
}

// The sample, rotated.
struct Trial {
  Trial(const EncodedRows& sample, size_t count, ThreadPool& pool)
      : rows(unit_rows(sample)),
        axes{sample.size.code, leading_axes(rows, sample.size.code, count, {pool}),
             std::vector<float>(count)},
        squares(0, 0) {
    const FloatMatrix rotated = product(rows, axes.values.transposed_factor(count), {pool});
    squares = FloatMatrix(rows.rows, count / ShortLayout::unit_dims + 1);
    for (size_t i = 0; i < rows.rows; ++i) {
      float sum = 0;
      for (size_t axis = 0; axis < count; ++axis) {
        const float square = rotated[i][axis] * rotated[i][axis];
        axes.spreads[axis] += square / static_cast<float>(rows.rows);
        squares[i][axis / ShortLayout::unit_dims + 1] = sum += square;
      }
    }
    for (float& spread : axes.spreads) spread = std::sqrt(spread);
  }

  // The share of rows that the layout would let through, for some of the rows as queries. `cosines`
  // has each row's with each of those, and a cutoff is the cosine that ends a query's batch.
  double survivors(const ShortLayout& layout, const FloatMatrix& cosines,
                   std::span<const float> cutoffs) const {
    // The usual error of each section, and of the tail, as a share of its length.
    constexpr std::array error_shares{0.12F, 0.12F, 0.35F, 1.F};
    using Lengths = std::array<float, error_shares.size()>;
    const auto lengths_of = [&](size_t row) {
      Lengths lengths{};
      size_t unit = 0;
      for (size_t s = 0; s < ShortLayout::sections; ++s) {
        const float before = squares[row][unit];
        unit += layout.dims[s] / ShortLayout::unit_dims;
        lengths[s] = std::sqrt(squares[row][unit] - before);
      }
      lengths.back() = std::sqrt(std::max(0.F, 1 - squares[row][unit]));
      return lengths;
    };
    std::vector<Lengths> weights(cutoffs.size());
    for (size_t q = 0; q < weights.size(); ++q) {
      std::ranges::transform(lengths_of(q), error_shares, weights[q].begin(), std::multiplies());
    }
    size_t passed = 0;
    for (size_t row = weights.size(); row < rows.rows; ++row) {
      const Lengths lengths = lengths_of(row);
      for (size_t q = 0; q < weights.size(); ++q) {
        const float most =
            std::inner_product(lengths.begin(), lengths.end(), weights[q].begin(), cosines[row][q]);
        passed += most >= cutoffs[q] ? 1 : 0;
      }
    }
    return static_cast<double>(passed) / static_cast<double>(weights.size() * rows.rows);
  }

  FloatMatrix rows;
  Axes axes;
  FloatMatrix squares;  // of each row's first 0, 16, 32, … rotated dimensions
};

size_t row_bytes(const ShortLayout& layout) {
  return divide_up(layout.block_bytes() + sizeof(ShortBlock), ShortLayout::block_rows);
}

std::vector<ShortLayout> layouts_within(size_t axes, double bytes) {
  const size_t step = round_up(axes / 16, ShortLayout::unit_dims);
  std::vector<ShortLayout> layouts;
  for (size_t wide = 0; first_section_dims + wide <= axes; wide += step) {
    for (size_t narrow = 0; first_section_dims + wide + narrow <= axes; narrow += step) {
      const ShortLayout layout{{first_section_dims, wide, narrow}};
      if (static_cast<double>(row_bytes(layout)) <= bytes) layouts.push_back(layout);
    }
  }
  return layouts;
}

}  // namespace

Axes principal_axes(const EncodedRows& sample, size_t count, ThreadPool& pool) {
  return Trial(sample, count, pool).axes;
}

std::optional<ShortCoder> fit_short_coder(const EncodedRows& sample, size_t index_rows,
                                          double survivor_cost, size_t most_row_bytes,
                                          ThreadPool& pool) {
  const size_t dims = sample.size.code;
  const size_t count = std::min({dims, std::max<size_t>(512, dims / 2), ShortLayout::most_dims}) /
                       ShortLayout::unit_dims * ShortLayout::unit_dims;
  const Trial trial(sample, count, pool);
  const FloatMatrix cosines =
      product(trial.rows, trial.rows.transposed_factor(trial_queries), {pool});
  const auto rank = static_cast<ptrdiff_t>(least_short_batch * sample.count / index_rows);
  std::vector<float> cutoffs;
  std::vector<float> others(sample.count - trial_queries);
  for (size_t q = 0; q < trial_queries; ++q) {
    for (size_t i = 0; i < others.size(); ++i) others[i] = cosines[trial_queries + i][q];
    std::ranges::nth_element(others, others.begin() + rank, std::greater());
    cutoffs.push_back(*(others.begin() + rank));
  }

  const auto int8_bytes = static_cast<double>(sample.size.total());
  const std::vector<ShortLayout> layouts = layouts_within(
      count, std::min(most_short_memory * int8_bytes, static_cast<double>(most_row_bytes)));
  std::vector<double> costs(layouts.size());
  pool.run(layouts.size(), [&](size_t i) {
    costs[i] = static_cast<double>(row_bytes(layouts[i])) / int8_bytes +
               survivor_cost * trial.survivors(layouts[i], cosines, cutoffs);
  });
  const auto best = std::ranges::min_element(costs);
  if (best == costs.end() || *best > 1.1) return {};
  return ShortCoder(trial.axes, layouts[static_cast<size_t>(best - costs.begin())]);
}

}  // namespace pgexact
