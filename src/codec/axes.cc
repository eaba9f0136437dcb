#include "codec/axes.h"

#include <random>

#include "simd/sums.h"

namespace pgexact {
namespace {

constexpr size_t iterations = 6;

void remove_part_along(const float* axis, size_t dims, float* values) {
  const auto along = static_cast<float>(dot_product(values, axis, dims));
  for (size_t dim = 0; dim < dims; ++dim) values[dim] -= along * axis[dim];
}

// By Gram and Schmidt's method, which keeps each row's span with those before it. One thread
// finishes a few rows, and then all threads remove those from the later ones.
void orthonormalise(FloatMatrix& axes, size_t dims, const Crew& crew) {
  constexpr size_t panel_rows = 32;
  for (size_t first = 0; first < axes.rows; first += panel_rows) {
    crew.pause();
    const size_t end = std::min(first + panel_rows, axes.rows);
    const auto remove_until = [&](size_t last, size_t row) {
      for (size_t i = first; i < last; ++i) remove_part_along(axes[i], dims, axes[row]);
    };
    for (size_t row = first; row < end; ++row) {
      remove_until(row, row);
      scale_to_unit(axes[row], dims);
    }
    constexpr size_t step = 16;
    crew.run(divide_up(axes.rows - end, step), [&](size_t part) {
      const Range rows = Range{end + part * step, step}.within({0, axes.rows});
      for (size_t row = rows.first; row < rows.end(); ++row) remove_until(end, row);
    });
  }
}

FloatMatrix second_moments(const FloatMatrix& rows, const Crew& crew) {
  FloatMatrix transposed(rows.columns, rows.rows);
  crew.run(rows.columns / 16, [&](size_t part) {
    for (size_t i = 0; i < rows.rows; ++i) {
      for (size_t dim = part * 16; dim < part * 16 + 16; ++dim) transposed[dim][i] = rows[i][dim];
    }
  });
  return product(transposed, rows.as_factor(), crew);
}

}  // namespace

double dot_product(const float* a, const float* b, size_t count) {
  return simd::sums(Sum::product, a, b, count).main;
}

bool scale_to_unit(float* values, size_t count) {
  const double length = std::sqrt(dot_product(values, values, count));
  for (size_t i = 0; length > 0 && i < count; ++i) {
    values[i] = static_cast<float>(values[i] / length);
  }
  return length > 0;
}

FloatMatrix product(const FloatMatrix& left, const simd::RightFactor& right, const Crew& crew) {
  constexpr size_t step = 32;
  FloatMatrix out(left.rows, right.columns);
  crew.run(divide_up(left.rows, step), [&](size_t part) {
    const size_t first = part * step;
    simd::multiply(left[first], std::min(step, left.rows - first), right, out[first]);
  });
  return out;
}

// Orthogonal iteration. It separates axes of unlike variance in a few rounds, and those of like
// variance need no separating, so a full eigendecomposition would take longer and gain nothing.
FloatMatrix leading_axes(const FloatMatrix& rows, size_t dims, size_t count, const Crew& crew) {
  FloatMatrix moments = second_moments(rows, crew);
  // Rows of low rank would otherwise leave the later axes to rounding errors.
  for (size_t dim = 0; dim < dims; ++dim) {
    moments[dim][dim] += 1e-5F * static_cast<float>(rows.rows);
  }
  const simd::RightFactor factor = moments.as_factor();

  FloatMatrix axes(count, rows.columns);
  std::minstd_rand random(1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (size_t i = 0; i < count; ++i) {
    std::generate_n(axes[i], dims, [&] { return uniform(random); });
  }
  for (size_t round = 0; round < iterations; ++round) {
    axes = product(axes, factor, crew);
    orthonormalise(axes, dims, crew);
  }
  orthonormalise(axes, dims, crew);
  return axes;
}

// The largest row sum of the axes' products with each other is at least the square of what they
// lengthen by (Gershgorin), and the last factor covers rounding each element again.
simd::RightFactor rotation_onto(const FloatMatrix& axes, size_t dims, size_t count) {
  std::vector<double> sums(count);
  for (size_t i = 0; i < count; ++i) {
    for (size_t j = 0; j <= i; ++j) {
      const double overlap = std::abs(dot_product(axes[i], axes[j], dims));
      sums[i] += overlap;
      if (j < i) sums[j] += overlap;
    }
  }
  const double factor = (1 - 0x1p-23 * std::sqrt(static_cast<double>(count))) /
                        std::sqrt(std::max(1.0, std::ranges::max(sums)));
  return {dims, count,
          [&](size_t dim, size_t i) { return static_cast<float>(axes[i][dim] * factor); }};
}

double rotation_rounding(size_t dims, size_t count) {
  return std::sqrt(static_cast<double>(count)) * simd::product_rounding(dims) + 0x1p-22;
}

}  // namespace pgexact
