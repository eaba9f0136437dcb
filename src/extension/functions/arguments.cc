#include "extension/functions/arguments.h"

#include <algorithm>
#include <cmath>

#include "extension/types/values.h"

extern "C" {
#include <utils/builtins.h>
#include <utils/lsyscache.h>
}

namespace pgexact {

CallArguments::CallArguments(FunctionCallInfo fcinfo, size_t required,
                             std::initializer_list<const char*> options)
    : fcinfo_(fcinfo), required_(required), options_(options) {
  Oid* types = nullptr;
  int all = 0;
  pg([&] { get_func_signature(fcinfo->flinfo->fn_oid, &types, &all); });
  values_ = std::span(fcinfo->args, static_cast<size_t>(all)).last(required + options.size());
  types_ = std::span(types, static_cast<size_t>(all)).last(values_.size());
  // An untyped number after the queries fits the form whose key type is text.
  if (types_.data() != types && types[0] == TEXTOID && !fcinfo->args[0].isnull) {
    throw SqlError{ERRCODE_AMBIGUOUS_FUNCTION, "the third argument needs a type", "",
                   "Write it as in $1::integer or NULL::integer, or pass it by name."};
  }
}

bool CallArguments::has_null() const {
  // NULL::text was meant to name the key type, but an untyped number led to the form on text alone.
  if (values_[0].isnull && required_ + options_.size() > 2 &&
      std::ranges::all_of(types_, [](Oid type) { return type == TEXTOID; })) {
    throw SqlError{ERRCODE_NULL_VALUE_NOT_ALLOWED, "the first query cannot be NULL", "",
                   "To name text as the key type, give the number a type, as in $1::integer."};
  }
  if (std::ranges::any_of(values_.first(required_), &NullableDatum::isnull)) return true;
  for (size_t i = 0; i < options_.size(); ++i) {
    if (!values_[required_ + i].isnull || options_[i] == nullptr) continue;
    throw SqlError{ERRCODE_NULL_VALUE_NOT_ALLOWED, std::string(options_[i]) + " cannot be NULL", "",
                   "Leave the argument out to get its default."};
  }
  return false;
}

Oid CallArguments::key_type() const {
  if (static_cast<size_t>(fcinfo_->nargs) == values_.size()) return INT8OID;
  return pg([&] { return get_fn_expr_argtype(fcinfo_->flinfo, 0); });
}

Datum CallArguments::parsed(size_t position, PGFunction input) const {
  const Datum value = values_[position].value;
  if (types_[position] != TEXTOID) return value;
  return pg(
      [&] { return DirectFunctionCall1(input, CStringGetDatum(TextDatumGetCString(value))); });
}

size_t CallArguments::count(size_t position, const std::string& name, int least) const {
  const Datum value = parsed(position, float8in);
  const double number = types_[position] == INT4OID ? DatumGetInt32(value) : DatumGetFloat8(value);
  if (number != std::floor(number)) {
    throw SqlError{ERRCODE_INVALID_PARAMETER_VALUE, name + " must be a whole number"};
  }
  if (number < least) {
    throw SqlError{ERRCODE_INVALID_PARAMETER_VALUE,
                   name + " must be at least " + std::to_string(least)};
  }
  return static_cast<size_t>(std::min<double>(number, INT32_MAX));
}

double CallArguments::number(size_t position) const {
  return DatumGetFloat8(parsed(position, float8in));
}

Vector CallArguments::vector(size_t position) const {
  const Datum value = values_[position].value;
  const Vector read = types_[position] == TEXTOID
                          ? read_vector(parse_array(value), Format::array)
                          : read_vector(value, vector_type(types_[position]).value().format);
  check_finite(read);
  return read;
}

double CallArguments::max_distance(size_t position) const {
  const double distance = number(position);
  if (!std::isnan(distance)) return distance;
  throw SqlError{ERRCODE_INVALID_PARAMETER_VALUE, "max_distance cannot be NaN"};
}

Metric CallArguments::metric(size_t position) const { return read_metric(values_[position].value); }

bool CallArguments::flag(size_t position) const { return DatumGetBool(parsed(position, boolin)); }

int64 CallArguments::bigint(size_t position) const {
  return DatumGetInt64(parsed(position, int8in));
}

}  // namespace pgexact
