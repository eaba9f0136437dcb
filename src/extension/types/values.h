// Reads vectors and matrices out of SQL values, and checks them.
//
// Results point into the value, or into a copy in the current memory context. A bad value throws
// SqlError. Reading does not check that elements are finite; check_finite() does.
#pragma once

#include <span>
#include <vector>

#include "extension/types/formats.h"
#include "vector/metric.h"
#include "vector/rows.h"

extern "C" {
#include <catalog/pg_type.h>
#include <utils/array.h>
}

namespace pgexact {

// pgvector's layout, for both of its dense types. The elements follow.
struct PgvectorHeader {
  int32 varlena_header;
  int16 dims;
  int16 unused;
};

// As pg_detoast_datum(), with a quicker decoder for pglz.
varlena* detoast(Datum value);

// Reads text such as '{1,2}', or pgvector's '[1,2]', as a float8[].
Datum parse_array(Datum literal);

Vector read_any_vector(Datum value, Format format);

// Plain float arrays are read inline; all else goes to read_any_vector().
inline Vector read_vector(Datum value, Format format) {
  const auto* array = reinterpret_cast<const ArrayType*>(DatumGetPointer(value));
  if (format == Format::array && !VARATT_IS_EXTENDED(array) && array->ndim == 1 &&
      !ARR_HASNULL(array) && (array->elemtype == FLOAT4OID || array->elemtype == FLOAT8OID)) {
    const auto dims = static_cast<size_t>(ARR_DIMS(array)[0]);
    if (dims >= 1 && dims <= max_dims) {
      return {reinterpret_cast<const char*>(array) + ARR_OVERHEAD_NONULLS(1),
              {array->elemtype == FLOAT4OID ? Element::float32 : Element::float64, dims}};
    }
  }
  return read_any_vector(value, format);
}

// A scan of a stored column waits on memory, not on arithmetic. A heap page fills downwards, so
// the next row lies just below this one: ask for its start now, and the kernel asks for the rest.
inline void prefetch_next_row(const void* value, size_t size) {
  constexpr uintptr_t line = 64;
  const uintptr_t bytes = size + 2 * line;
  if (bytes > BLCKSZ / 2) return;
  const uintptr_t next = reinterpret_cast<uintptr_t>(value) - bytes;
  for (uintptr_t at = 0; at < std::min(bytes, 12 * line); at += line) {
    __builtin_prefetch(reinterpret_cast<void*>(next + at));
  }
}

// Adds a bit string's words to `out`, and returns its length.
size_t append_bits(Datum value, Format format, std::vector<uint64_t>& out);

struct Matrix {
  Rows rows;
  bool was_vector;  // a single vector, read as one row
};

// Where a value has its vectors. If they are its columns, its rows may have any length.
enum class VectorsIn : uint8_t { rows, rows_or_itself, columns };

// A 2-D array, or an array of pgvector's vectors.
Matrix read_matrix(Datum value, Format format, VectorsIn where = VectorsIn::rows);

// Returns the largest magnitude.
double check_finite(const Vector& vector);
[[noreturn]] void throw_dims_differ(size_t first, size_t second,
                                    Element element = Element::float32);

Metric read_metric(Datum name);
// Raises 22023 unless the metric is one of such vectors.
void check_metric_fits(Metric metric, Element element);
std::string read_text(Datum value);

// An array whose elements the caller fills in. Raises 54000 if it would be too large.
struct NewArray {
  Datum datum;
  void* elements;
};
NewArray new_array(Element element, std::span<const size_t> lengths);

}  // namespace pgexact
