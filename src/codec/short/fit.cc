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

  FloatMatrix rows;
  Axes axes;
  FloatMatrix squares;  // of each row's first 0, 16, 32, … rotated dimensions
};

size_t axes_to_fit(size_t dims) {
  return std::min({dims, std::max<size_t>(512, dims / 2), ShortLayout::most_dims}) /
         ShortLayout::unit_dims * ShortLayout::unit_dims;
}

// Judges layouts by searching the sample, with its first rows as the queries.
class LayoutJudge {
 public:
  explicit LayoutJudge(const FitInput& input)
      : input_(input),
        trial_(input.sample, axes_to_fit(input.sample.size.code), input.pool),
        cosines_(product(trial_.rows, trial_.rows.transposed_factor(trial_queries), {input.pool})) {
    const size_t count = input.sample.count;
    const auto rank = static_cast<ptrdiff_t>(least_short_batch * count / input.index_rows);
    std::vector<float> others(count - trial_queries);
    for (size_t q = 0; q < trial_queries; ++q) {
      for (size_t i = 0; i < others.size(); ++i) others[i] = cosines_[trial_queries + i][q];
      std::ranges::nth_element(others, others.begin() + rank, std::greater());
      cutoffs_[q] = *(others.begin() + rank);
    }
  }

  const Axes& axes() const { return trial_.axes; }

  // The layout whose bytes and survivors cost least; null if an int8 pass would be quicker.
  template <class Layout, class Sections, class Bytes>
  const Layout* best(const std::vector<Layout>& layouts, const Sections& sections_in,
                     const Bytes& bytes_in) const {
    constexpr double most_cost = 1.1;
    std::vector<double> costs(layouts.size());
    input_.pool.run(layouts.size(), [&](size_t i) {
      costs[i] = static_cast<double>(bytes_in(layouts[i])) / int8_bytes() +
                 input_.survivor_cost * survivors(sections_in(layouts[i]));
    });
    const auto least = std::ranges::min_element(costs);
    if (least == costs.end() || *least > most_cost) return nullptr;
    return &layouts[static_cast<size_t>(least - costs.begin())];
  }

 private:
  double int8_bytes() const { return static_cast<double>(input_.sample.size.total()); }

  // A row's length in each section, and then in the tail.
  std::vector<float> lengths_of(size_t row, std::span<const Section> sections) const {
    const float* squares = trial_.squares[row];
    std::vector<float> lengths;
    for (const Section& section : sections) {
      const float before = *squares;
      squares += section.dims / ShortLayout::unit_dims;
      lengths.push_back(std::sqrt(*squares - before));
    }
    lengths.push_back(std::sqrt(std::max(0.F, 1 - *squares)));
    return lengths;
  }

  // The share of rows that would survive all the sections.
  double survivors(std::span<const Section> sections) const {
    // The usual error of a section, as a share of its length.
    const auto error_share = [&](size_t s) {
      return s == sections.size() ? 1.F : sections[s].bits == 4 ? 0.12F : 0.35F;
    };
    FloatMatrix weights(sections.size() + 1, trial_queries);
    for (size_t q = 0; q < trial_queries; ++q) {
      const std::vector<float> lengths = lengths_of(q, sections);
      for (size_t s = 0; s < lengths.size(); ++s) weights[s][q] = lengths[s] * error_share(s);
    }
    size_t passed = 0;
    for (size_t row = trial_queries; row < trial_.rows.rows; ++row) {
      const std::vector<float> lengths = lengths_of(row, sections);
      std::array<float, trial_queries> most;
      std::copy_n(cosines_[row], trial_queries, most.begin());
      for (size_t s = 0; s < lengths.size(); ++s) {
        for (size_t q = 0; q < trial_queries; ++q) most[q] += lengths[s] * weights[s][q];
      }
      for (size_t q = 0; q < trial_queries; ++q) passed += most[q] >= cutoffs_[q] ? 1 : 0;
    }
    return static_cast<double>(passed) / static_cast<double>(trial_queries * trial_.rows.rows);
  }

  const FitInput& input_;
  Trial trial_;
  FloatMatrix cosines_;                         // of each row with each query
  std::array<float, trial_queries> cutoffs_{};  // the cosine that ends each query's batch
};

size_t row_bytes(const ShortLayout& layout) {
  return divide_up(layout.block_bytes() + sizeof(ShortBlock), ShortLayout::block_rows);
}

std::vector<ShortLayout> layouts_within(size_t axes, size_t bytes) {
  const size_t step = round_up(axes / 16, ShortLayout::unit_dims);
  std::vector<ShortLayout> layouts;
  for (size_t wide = 0; first_section_dims + wide <= axes; wide += step) {
    for (size_t narrow = 0; first_section_dims + wide + narrow <= axes; narrow += step) {
      const ShortLayout layout{{first_section_dims, wide, narrow}};
      if (row_bytes(layout) <= bytes) layouts.push_back(layout);
    }
  }
  return layouts;
}

// With a byte for the directory and the set of current slots.
size_t row_bytes(std::span<const Section> stages) {
  return divide_up(StagedBlocks::block_bytes(stages), block_lanes) + 1;
}

// Stages of 4 bits come first, and then stages of 2. A stage that is half as wide takes nearly as
// long, so only the first or the last may be.
std::vector<std::vector<Section>> stages_within(size_t axes, size_t bytes) {
  std::vector<std::vector<Section>> layouts;
  for (size_t wide = stage_dims / 2; wide <= axes; wide += stage_dims / 2) {
    std::vector<Section> stages(wide / stage_dims, {stage_dims, 4});
    if (wide % stage_dims != 0) stages.push_back({stage_dims / 2, 4});
    for (size_t dims = wide; dims <= axes && row_bytes(stages) <= bytes; dims += stage_dims) {
      layouts.push_back(stages);
      if (wide > stage_dims && wide % stage_dims != 0) break;
      stages.push_back({stage_dims, 2});
    }
  }
  return layouts;
}

}  // namespace

Axes principal_axes(const EncodedRows& sample, size_t count, ThreadPool& pool) {
  return Trial(sample, count, pool).axes;
}

std::optional<ShortCoder> fit_short_coder(const FitInput& input) {
  const LayoutJudge judge(input);
  const std::vector<ShortLayout> layouts =
      layouts_within(judge.axes().spreads.size(), input.most_row_bytes);
  const ShortLayout* best =
      judge.best(layouts, sections_of, [](const ShortLayout& one) { return row_bytes(one); });
  return best != nullptr ? std::optional(ShortCoder(judge.axes(), *best)) : std::nullopt;
}

std::optional<StageCoder> fit_stage_coder(const FitInput& input) {
  const LayoutJudge judge(input);
  const std::vector<std::vector<Section>> layouts =
      stages_within(judge.axes().spreads.size(), input.most_row_bytes);
  const std::vector<Section>* best =
      judge.best(layouts, std::identity(), [](const auto& one) { return row_bytes(one); });
  return best != nullptr ? std::optional(StageCoder(judge.axes(), *best)) : std::nullopt;
}

}  // namespace pgexact
