// The SQL functions of one pair of vectors, or of one vector.
#include <array>

#include "extension/types/values.h"

namespace pgexact {
namespace {

// A NaN or infinite element makes the result non-finite, so the elements are checked only then.
double checked(double result, const Vector& a, const Vector& b) {
  if (std::isfinite(result)) return result;
  check_finite(a);
  check_finite(b);
  if (std::isnan(result)) return result;
  throw SqlError{ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "result is out of range for double precision"};
}

template <class Function>
Datum of_pair(FunctionCallInfo fcinfo, Function&& function) {
  const ArgumentFormats formats = argument_formats(fcinfo);
  const Vector a = read_vector(PG_GETARG_DATUM(0), formats.first);
  prefetch_next_row(a.data, a.shape.row_bytes());
  const Vector b = read_vector(PG_GETARG_DATUM(1), formats.second);
  if (a.shape.dims != b.shape.dims) throw_dims_differ(a.shape.dims, b.shape.dims);
  return Float8GetDatum(checked(function(a, b), a, b));
}

Datum distance_of_pair(FunctionCallInfo fcinfo, Metric metric) {
  return of_pair(fcinfo, [&](const Vector& a, const Vector& b) { return distance(metric, a, b); });
}

Vector only_argument(FunctionCallInfo fcinfo) {
  return read_vector(PG_GETARG_DATUM(0), argument_formats(fcinfo).first);
}

}  // namespace

PGEXACT_FUNCTION(l2_distance) { return distance_of_pair(fcinfo, Metric::l2); }
PGEXACT_FUNCTION(l1_distance) { return distance_of_pair(fcinfo, Metric::l1); }
PGEXACT_FUNCTION(cosine_distance) { return distance_of_pair(fcinfo, Metric::cosine); }
PGEXACT_FUNCTION(negative_dot_product) { return distance_of_pair(fcinfo, Metric::inner_product); }
PGEXACT_FUNCTION(cosine_similarity) { return of_pair(fcinfo, cosine_similarity); }

PGEXACT_FUNCTION(dot_product) {
  return of_pair(fcinfo, [](const Vector& a, const Vector& b) {
    return 0 - distance(Metric::inner_product, a, b);
  });
}

PGEXACT_FUNCTION(read_vector) { return parse_array(PG_GETARG_DATUM(0)); }

PGEXACT_FUNCTION(l2_norm) {
  const Vector a = only_argument(fcinfo);
  return Float8GetDatum(checked(norm(a), a, a));
}

PGEXACT_FUNCTION(l2_normalize) {
  const Vector a = only_argument(fcinfo);
  check_finite(a);
  const NewArray result = new_array(a.shape.element, std::array{a.shape.dims});
  if (a.shape.element == Element::float64) {
    normalize(a, static_cast<double*>(result.elements));
  } else {
    auto* wide = allocate<double>(a.shape.dims);
    normalize(a, wide);
    Vector{wide, {Element::float64, a.shape.dims}}.store_as(Element::float32, result.elements);
  }
  return result.datum;
}

}  // namespace pgexact
