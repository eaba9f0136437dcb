#include "jobs/maxsim.h"

#include "simd/product.h"
#include "vector/metric.h"

namespace pgexact {
namespace {

// About a millisecond, in which a cancel has to wait.
constexpr size_t most_products = size_t{1} << 25;

const float* floats_of(const Rows& rows) { return reinterpret_cast<const float*>(rows.data); }

double largest_in(const Rows& rows) {
  return max_magnitude({rows.data, {Element::float32, rows.count * rows.shape.dims}});
}

}  // namespace

// A float32 product finds the pairs that may be a query row's best, and only those get float64.
std::optional<double> small_maxsim(const Rows& queries, const Rows& document) {
  const size_t dims = queries.shape.dims;
  const size_t columns = round_up(queries.count, simd::RightFactor::panel_columns);
  if (queries.shape.element != Element::float32 || document.shape.element != Element::float32 ||
      document.shape.dims != dims ||
      columns * document.count * std::max<size_t>(dims, 32) > most_products) {
    return {};
  }
  // Within this range the sums cannot overflow, and underflow is far under the margin.
  const double largest = largest_in(queries) * largest_in(document);
  if (!(largest > 1e-20 && largest < 1e20)) return {};
  const double margin = 2.1 * simd::product_rounding(dims) * static_cast<double>(dims) * largest;

  const simd::RightFactor transposed(dims, queries.count, [&](size_t dim, size_t query) {
    return floats_of(queries)[query * dims + dim];
  });
  const Array<float> products(document.count * columns);
  simd::multiply(floats_of(document), document.count, transposed, products.data());
  double total = 0;
  for (size_t query = 0; query < queries.count; ++query) {
    float rough = -HUGE_VALF;
    for (size_t row = 0; row < document.count; ++row)
      rough = std::max(rough, products[row * columns + query]);
    double nearest = HUGE_VAL;
    for (size_t row = 0; row < document.count; ++row) {
      if (products[row * columns + query] >= rough - margin)
        nearest = std::min(nearest, distance(Metric::inner_product, queries[query], document[row]));
    }
    total -= nearest;
  }
  return total;
}

}  // namespace pgexact
