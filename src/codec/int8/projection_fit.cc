#include "codec/int8/projection_fit.h"

#include <numbers>

namespace pgexact {
namespace {

constexpr size_t dims_step = 64;  // the kernels pad codes to this

size_t most_kept(size_t dims) {
  return std::min<size_t>(dims * 2 / 3, 768) / dims_step * dims_step;
}

// The residuals of the queries and then the rows.
struct Residuals {
  Residuals(const Centre& centre, const ProjectionTrial& trial, const Crew& crew)
      : units(padded_rows(trial.queries.count + trial.rows.count, centre.point.size())) {
    Quantiser quantiser(centre, int8_limits);
    for (const Rows& rows : {trial.queries, trial.rows}) {
      for (size_t i = 0; i < rows.count; ++i) {
        crew.pause();
        lengths.push_back(quantiser.unit_residual(rows[i], units[lengths.size()]).code_norm);
      }
    }
  }

  FloatMatrix units;
  std::vector<double> lengths;
};

// For one query: how many rows would survive in vain, for each number of steps that are kept.
std::vector<double> needless_survivors(Metric metric, const ProjectionTrial& trial, size_t query,
                                       const Residuals& residuals, const FloatMatrix& rotated) {
  // On the scale of the residuals' product.
  const auto level = [&](double value) { return metric == Metric::l2 ? value * value / 2 : value; };
  std::vector<double> distances(trial.rows.count);
  for (size_t i = 0; i < distances.size(); ++i) {
    distances[i] = distance(metric, trial.queries[query], trial.rows[i]);
  }
  // The sample may be too small to have a match, and its nearest row may be the query itself.
  const double matches = trial.matching_share * static_cast<double>(distances.size());
  const size_t rank =
      std::min(std::max<size_t>(2, static_cast<size_t>(matches)), distances.size() - 1);
  std::vector<double> sorted = distances;
  std::ranges::nth_element(sorted, sorted.begin() + static_cast<ptrdiff_t>(rank));
  const bool by_rank = sorted[rank] < trial.cutoffs[query];
  const double cutoff = by_rank ? sorted[rank] : trial.cutoffs[query];
  const double weight = by_rank ? std::min(1.0, matches / static_cast<double>(rank + 1)) : 1;

  std::vector<double> counts(rotated.columns / dims_step);
  const float* own = rotated[query];
  for (size_t i = 0; i < distances.size(); ++i) {
    if (distances[i] <= cutoff) continue;
    const size_t row = trial.queries.count + i;
    const double lengths = residuals.lengths[query] * residuals.lengths[row];
    const double whole =
        dot_product(residuals.units[query], residuals.units[row], residuals.units.columns);
    Sums kept{};
    for (size_t step = 0; step < counts.size(); ++step) {
      const Sums more = simd::sums(Sum::product_and_norms, own + step * dims_step,
                                   rotated[row] + step * dims_step, dims_step);
      kept = {kept.main + more.main, kept.aa + more.aa, kept.bb + more.bb};
      const double most = kept.main + std::sqrt(std::abs((1 - kept.aa) * (1 - kept.bb)));
      if (lengths * (most - whole) < level(distances[i]) - level(cutoff)) break;
      counts[step] += weight;
    }
  }
  return counts;
}

// A cosine transform spreads the variance evenly over the dimensions, which then share one scale
// with the least error.
FloatMatrix mixed(const FloatMatrix& axes, size_t count, const Crew& crew) {
  FloatMatrix transform(count, axes.rows);
  const auto size = static_cast<double>(count);
  for (size_t i = 0; i < count; ++i) {
    for (size_t j = 0; j < count; ++j) {
      const double turns = static_cast<double>((2 * i + 1) * (2 * j + 1)) / (4 * size);
      transform[i][j] =
          static_cast<float>(std::sqrt(2 / size) * std::cos(std::numbers::pi * turns));
    }
  }
  return product(transform, axes.as_factor(), crew);
}

}  // namespace

double projection_fit_work(size_t dims) {
  const size_t axes = most_kept(dims);
  // Orthonormalising is several times slower than a matrix product.
  return static_cast<double>(
      dims * (projection_sample_rows * (dims + axes) + axes * (6 * dims + 30 * axes)));
}

double screening_cost(size_t kept, size_t dims) {
  constexpr size_t test_dims = 64;  // testing the cutoff takes as long as multiplying these
  return static_cast<double>(kept + test_dims) / static_cast<double>(dims + test_dims);
}

std::optional<Projection> fit_projection(const Centre& centre, const ProjectionTrial& trial,
                                         const Crew& crew) {
  const size_t dims = centre.point.size();
  const Residuals residuals(centre, trial, crew);
  const FloatMatrix axes = leading_axes(residuals.units, dims, most_kept(dims), crew);
  const FloatMatrix rotated = product(residuals.units, axes.transposed_factor(axes.rows), crew);
  std::vector<std::vector<double>> counts(trial.cutoffs.size());
  crew.run(counts.size(), [&](size_t query) {
    counts[query] = needless_survivors(centre.metric, trial, query, residuals, rotated);
  });

  size_t best = 0;
  double least = 0.8;
  // The tail takes the place of the last few axes, so the first step alone would be misjudged.
  for (size_t kept = 2 * dims_step; kept <= axes.rows; kept += dims_step) {
    double survivors = 0;
    for (const std::vector<double>& one : counts) survivors += one[kept / dims_step - 1];
    const double cost =
        screening_cost(kept, dims) + trial.dimension_cost * static_cast<double>(kept) +
        trial.verify_cost * survivors / static_cast<double>(counts.size() * trial.rows.count);
    if (cost < least) std::tie(least, best) = std::pair(cost, kept);
  }
  if (best == 0) return {};
  const size_t count = best - tail_dims;
  return Projection{rotation_onto(mixed(axes, count, crew), dims, count),
                    rotation_rounding(dims, count)};
}

}  // namespace pgexact
