// Reads vectors and matrices out of SQL values, and checks them.
//
// Results point into the value, or into a copy in the current memory context.
#pragma once

#include <optional>
#include <span>

#include "core/metric.h"
#include "core/rows.h"
#include "extension/boundary.h"

namespace pgexact {

enum class Format : uint8_t {
  array,    // of any numeric type
  vector,   // pgvector's
  halfvec,  // pgvector's
  text,     // an array literal
};

// pgvector's layout, for both of its dense types. The elements follow.
struct PgvectorHeader {
  int32 varlena_header;
  int16 dims;
  int16 unused;
};

struct VectorType {
  Format format;
  Element element;  // holds its values
};

// Empty if values of the type are not vectors. Sees through domains.
std::optional<VectorType> vector_type(Oid type);

// The formats of a function's first two arguments, worked out at its first call.
struct ArgumentFormats {
  Format first;
  Format second;
};
ArgumentFormats find_argument_formats(FmgrInfo* function);

inline ArgumentFormats argument_formats(FunctionCallInfo fcinfo) {
  const void* known = fcinfo->flinfo->fn_extra;
  return known != nullptr ? *static_cast<const ArgumentFormats*>(known)
                          : find_argument_formats(fcinfo->flinfo);
}

// Checks everything but that the elements are finite.
Vector read_vector(Datum value, Format format);

struct Matrix {
  Rows rows;
  bool was_vector;  // a single vector, read as one row
};

// A 2-D array or an array of pgvector's vectors, or with `or_vector` a single vector.
Matrix read_matrix(Datum value, Format format, bool or_vector);

// Returns the largest magnitude.
double check_finite(const Vector& vector);
[[noreturn]] void throw_dims_differ(size_t first, size_t second);

Metric read_metric(Datum name);
std::string read_text(Datum value);

// An array whose elements the caller fills in. Raises 54000 if it would be too large.
struct NewArray {
  Datum datum;
  void* elements;
};
NewArray new_array(Element element, std::span<const size_t> lengths);

}  // namespace pgexact
