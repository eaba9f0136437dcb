// The SQL functions that scale, add and average vectors.
//
// An aggregate's state is a float8[] of the total weight and then each element's sum, or NULL
// before the first vector.
#include <array>

#include "extension/types/values.h"
#include "simd/elements.h"

extern "C" {
#include <utils/lsyscache.h>
}

namespace pgexact {
namespace {

double finite_argument(Datum value, const std::string& name) {
  const double number = DatumGetFloat8(value);
  if (std::isfinite(number)) return number;
  throw SqlError{ERRCODE_DATA_EXCEPTION, name + " cannot be NaN or infinite"};
}

// Raises 22003 if an element overflows.
Datum array_of(Element element, std::span<const double> values) {
  const NewArray array = new_array(element, std::array{values.size()});
  Vector{values.data(), {Element::float64, values.size()}}.store_as(element, array.elements);
  if (std::isfinite(max_magnitude({array.elements, {element, values.size()}}))) return array.datum;
  throw SqlError{ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
                 std::string("result is out of range for ") +
                     (element == Element::float32 ? "type real" : "double precision")};
}

// Replaces the argument with a state that may be changed in place.
std::span<double> state_at(FunctionCallInfo fcinfo, int argument) {
  ArrayType* state = pg([&] {
    return AggCheckCallContext(fcinfo, nullptr) != 0 ? PG_GETARG_ARRAYTYPE_P(argument)
                                                     : PG_GETARG_ARRAYTYPE_P_COPY(argument);
  });
  if (ARR_NDIM(state) != 1 || ARR_HASNULL(state) || ARR_DIMS(state)[0] < 2)
    throw SqlError{ERRCODE_DATA_EXCEPTION, "array is not the state of a sum of vectors"};
  fcinfo->args[argument].value = PointerGetDatum(state);
  return {reinterpret_cast<double*>(ARR_DATA_PTR(state)), static_cast<size_t>(ARR_DIMS(state)[0])};
}

Element result_element(FunctionCallInfo fcinfo) {
  const Oid type = pg([&] { return get_func_rettype(fcinfo->flinfo->fn_oid); });
  return type == FLOAT4ARRAYOID ? Element::float32 : Element::float64;
}

}  // namespace

PGEXACT_FUNCTION(scale) {
  const Vector vector = read_vector(PG_GETARG_DATUM(0), argument_formats(fcinfo).first);
  check_finite(vector);
  const double factor = finite_argument(PG_GETARG_DATUM(1), "factor");
  std::vector<double> values(vector.shape.dims);
  vector.copy_to(values.data());
  for (double& value : values) value *= factor;
  return array_of(vector.shape.element, values);
}

// Takes the state, a vector, and perhaps its weight.
PGEXACT_FUNCTION(add_vector) {
  const bool has_weight = PG_NARGS() == 3;
  if (PG_ARGISNULL(1) || (has_weight && PG_ARGISNULL(2))) {
    fcinfo->isnull = PG_ARGISNULL(0);
    return PG_GETARG_DATUM(0);
  }
  const Vector vector = read_vector(PG_GETARG_DATUM(1), argument_formats(fcinfo).second);
  const size_t dims = vector.shape.dims;
  check_finite(vector);
  if (PG_ARGISNULL(0))
    fcinfo->args[0] = {array_of(Element::float64, std::vector<double>(1 + dims)), false};
  const std::span<double> state = state_at(fcinfo, 0);
  if (state.size() != 1 + dims) throw_dims_differ(state.size() - 1, dims);
  const double weight = has_weight ? finite_argument(PG_GETARG_DATUM(2), "weight") : 1;
  state[0] += weight;
  with_elements(vector.shape.element, vector.data, [&](const auto* values) {
    if (weight == 1) return simd::add(values, dims, &state[1]);
    for (size_t i = 0; i < dims; ++i) state[1 + i] += weight * values[i];
  });
  return PG_GETARG_DATUM(0);
}

PGEXACT_FUNCTION(add_sums) {
  const std::span<double> state = state_at(fcinfo, 0);
  const std::span<const double> other = state_at(fcinfo, 1);
  if (state.size() != other.size()) throw_dims_differ(state.size() - 1, other.size() - 1);
  simd::add(other.data(), other.size(), state.data());
  return PG_GETARG_DATUM(0);
}

PGEXACT_FUNCTION(finish_sum) {
  if (PG_ARGISNULL(0)) PG_RETURN_NULL();
  return array_of(result_element(fcinfo), state_at(fcinfo, 0).subspan(1));
}

PGEXACT_FUNCTION(finish_mean) {
  if (PG_ARGISNULL(0)) PG_RETURN_NULL();
  const std::span<const double> state = state_at(fcinfo, 0);
  if (std::ranges::all_of(state, [](double sum) { return sum == 0; })) PG_RETURN_NULL();
  if (state[0] == 0) throw SqlError{ERRCODE_DIVISION_BY_ZERO, "the weights add up to zero"};
  std::vector<double> mean(state.begin() + 1, state.end());
  for (double& value : mean) value = std::isfinite(state[0]) ? value / state[0] : NAN;
  return array_of(result_element(fcinfo), mean);
}

}  // namespace pgexact
