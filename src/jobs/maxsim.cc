#include "jobs/maxsim.h"

#include <array>
#include <cstring>

#include "vector/metric.h"

namespace pgexact {
namespace {

constexpr size_t panel = simd::RightFactor::panel_columns;
constexpr size_t most_query_elements = size_t{1} << 18;
// About a millisecond, in which a cancel has to wait.
constexpr size_t most_products = size_t{1} << 25;

const float* floats_of(const Rows& rows) { return reinterpret_cast<const float*>(rows.data); }

double largest_in(const Rows& rows) {
  return max_magnitude({rows.data, {Element::float32, rows.count * rows.shape.dims}});
}

// Of each of a panel's columns: the largest product, the next largest, and the first one's row.
struct Leaders {
  Leaders(const float* products, size_t rows, size_t stride) {
    first.fill(-HUGE_VALF);
    second.fill(-HUGE_VALF);
    for (uint32_t i = 0; i < rows; ++i, products += stride) {
      for (size_t column = 0; column < panel; ++column) {
        const float product = products[column];
        const float best = first[column];
        const float lesser = product < best ? product : best;
        second[column] = lesser > second[column] ? lesser : second[column];
        row[column] += (i - row[column]) & -static_cast<uint32_t>(product > best);
        first[column] = product > best ? product : best;
      }
    }
  }

  std::array<float, panel> first{};
  std::array<float, panel> second{};
  std::array<uint32_t, panel> row{};
};

}  // namespace

void SmallMaxsim::prepare(const Rows& queries) {
  const size_t dims = queries.shape.dims;
  const std::span<const std::byte> bytes = queries.bytes();
  if (transposed_ && transposed_->rows == dims && queries_.size() == bytes.size() &&
      std::memcmp(queries_.data(), bytes.data(), bytes.size()) == 0) {
    return;
  }
  transposed_.reset();
  queries_.assign(bytes.begin(), bytes.end());
  largest_ = largest_in(queries);
  transposed_.emplace(dims, queries.count, [&](size_t dim, size_t query) {
    return floats_of(queries)[query * dims + dim];
  });
}

// A float32 product finds the pairs that may be a query row's best, and only those get float64.
std::optional<double> SmallMaxsim::score(const Rows& queries, const Rows& document) {
  const size_t dims = queries.shape.dims;
  const size_t columns = round_up(queries.count, panel);
  if (queries.shape.element != Element::float32 || document.shape.element != Element::float32 ||
      document.shape.dims != dims || columns * dims > most_query_elements ||
      columns * document.count * std::max(dims, panel) > most_products) {
    return {};
  }
  prepare(queries);
  // Within this range the sums cannot overflow, and underflow is far under the margin.
  const double largest = largest_ * largest_in(document);
  if (!(largest > 1e-20 && largest < 1e20)) return {};
  const double margin = 2.1 * simd::product_rounding(dims) * static_cast<double>(dims) * largest;

  const Array<float> products(document.count * columns);
  simd::multiply(floats_of(document), document.count, *transposed_, products.data());
  double total = 0;
  for (size_t first = 0; first < queries.count; first += panel) {
    const Leaders leaders(&products[first], document.count, columns);
    for (size_t i = 0; i < std::min(panel, queries.count - first); ++i) {
      const auto distance_to = [&](size_t row) {
        return distance(Metric::inner_product, queries[first + i], document[row]);
      };
      const double cutoff = leaders.first[i] - margin;
      double nearest = distance_to(leaders.row[i]);
      for (size_t row = 0; leaders.second[i] >= cutoff && row < document.count; ++row) {
        if (products[row * columns + first + i] >= cutoff)
          nearest = std::min(nearest, distance_to(row));
      }
      total -= nearest;
    }
  }
  return total;
}

}  // namespace pgexact
