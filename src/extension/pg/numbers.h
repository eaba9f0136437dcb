// SQL's types of numbers, as float64.
#pragma once

#include "extension/pg/base.h"

extern "C" {
#include <catalog/pg_type.h>
#include <utils/builtins.h>
}

namespace pgexact {

inline bool is_integer(Oid type) { return type == INT2OID || type == INT4OID || type == INT8OID; }

inline bool is_number(Oid type) {
  return is_integer(type) || type == FLOAT4OID || type == FLOAT8OID || type == NUMERICOID;
}

// Whether nearest_double() keeps all values of this type apart.
inline bool fits_double(Oid type) { return type != INT8OID && type != NUMERICOID; }

// It keeps their order. A numeric takes memory in the current context, and may raise a PostgreSQL
// error.
inline double nearest_double(Datum number, Oid type) {
  switch (type) {
    case INT2OID:
      return DatumGetInt16(number);
    case INT4OID:
      return DatumGetInt32(number);
    case INT8OID:
      return static_cast<double>(DatumGetInt64(number));
    case FLOAT4OID:
      return DatumGetFloat4(number);
    case NUMERICOID:
      return DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, number));
    default:
      return DatumGetFloat8(number);
  }
}

}  // namespace pgexact
