// Which SQL types hold vectors, and in what form. These functions read the catalogs, so they need a
// transaction. argument_formats() caches in fn_extra, which its caller must leave alone.
#pragma once

#include <optional>

#include "extension/pg/boundary.h"
#include "extension/pg/numbers.h"
#include "vector/rows.h"

namespace pgexact {

enum class Format : uint8_t {
  array,      // of any numeric type
  vector,     // pgvector's
  halfvec,    // pgvector's
  text,       // an array literal
  sparsevec,  // pgvector's
  bits,       // bit or varbit
  bytea,
  integer,  // as 64 bits, from the highest on
};

// The type itself, unless it is a domain.
Oid base_type(Oid type);
// Empty unless this base type is one of pgvector's, or one of its dense ones.
std::optional<Format> pgvector_format(Oid type);
std::optional<Format> dense_pgvector_format(Oid type);

struct VectorType {
  Format format;
  Element element;  // holds its values
};

// Empty if values of the type are not vectors or bit strings. Sees through domains.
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

}  // namespace pgexact
