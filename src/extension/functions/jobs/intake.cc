#include "extension/functions/jobs/intake.h"

#include <vector>

#include "extension/types/values.h"

namespace pgexact {

Intake::Intake(Output output, Metric metric, Element first, Element second)
    : output_(output), metric_(metric), shape_{std::max(first, second), 0} {
  check_metric_fits(metric, first);
  check_metric_fits(metric, second);
  if (is_dense(first) == is_dense(second)) return;
  throw SqlError{ERRCODE_INVALID_PARAMETER_VALUE, "cannot join sparsevec with dense vectors", "",
                 "Cast the dense side to sparsevec."};
}

void Intake::for_each(Source& source, const Source::Visit& visit, double limit) {
  std::vector<double> wide;
  source.for_each([&](Datum key, const Vector& vector) {
    double largest = 0;
    try {
      largest = check(vector, limit);
    } catch (SqlError& error) {
      source.blame(key, error);
      throw;
    }
    if (largest == 0 && metric_ == Metric::cosine && gives_matches(output_)) return;
    if (shape_.element != Element::float64) {
      visit(key, vector);
      return;
    }
    wide.resize(shape_.dims);
    vector.copy_to(wide.data());
    // A power of two changes no cosine, and keeps the norms' product within range.
    if (metric_ == Metric::cosine && largest != 0 && (largest > 1e12 || largest < 1e-12)) {
      const int exponent = std::ilogb(largest);
      for (double& value : wide) value = std::scalbn(value, -exponent);
    }
    visit(key, {wide.data(), shape_});
  });
}

// Returns the largest magnitude.
double Intake::check(const Vector& vector, double limit) {
  if (shape_.dims == 0) shape_.dims = vector.shape.dims;
  if (vector.shape.dims != shape_.dims)
    throw_dims_differ(shape_.dims, vector.shape.dims, shape_.element);
  if (shape_.element == Element::bit) return 1;
  const double largest = check_finite(vector);
  if (largest > limit && metric_ != Metric::cosine) {
    throw SqlError{ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "vector element is out of range",
                   pg([&] { return psprintf("This function takes elements up to %.2g.", limit); })};
  }
  return largest;
}

}  // namespace pgexact
