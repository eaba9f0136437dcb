// Recognises calls of pgexact's and pgvector's distance and similarity functions. Results point
// into the given expression. Any function here may raise a PostgreSQL error.
#pragma once

#include <string_view>

#include <array>
#include <optional>

#include "extension/expressions/tree.h"
#include "vector/metric.h"

namespace pgexact {

struct DistanceCall {
  // If it is not, only its second argument can be indexed.
  bool is_symmetric() const { return metric != Metric::maxsim; }

  // Which argument is this vector of a row, as an index could hold it. The other is the query.
  std::optional<size_t> argument_for(Expr* vector) const;

  Expr* call;
  std::array<Expr*, 2> arguments;
  Metric metric;
  bool is_similarity;
  bool is_guarded = false;  // in its score, by a CASE or the like, so that some rows skip it
};

std::optional<DistanceCall> as_distance_call(Expr* expression);

bool contains_distance(Expr* expression);

// Whether an index of the vector `indexed` bounds the distances of this one, if neither fails. A
// cast to real[] or to so many dimensions changes no element, and the index allows for the rounding
// of either type.
bool is_same_vector(Expr* vector, Expr* indexed);

// The operand of a cast from pgvector's types to real[], which changes no element; or else the
// expression itself.
Expr* without_array_cast(Expr* vector);

// Whether it is a function in C from that library.
bool is_of_library(Oid function, std::string_view library);
inline bool is_of_pgexact(Oid function) { return is_of_library(function, "pgexact"); }

// pgexact's operator on two arrays for this metric, in that schema; or InvalidOid.
Oid array_operator(Metric metric, Oid schema);

}  // namespace pgexact
