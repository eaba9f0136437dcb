// Recognises calls of pgexact's and pgvector's distance and similarity functions. Results point
// into the given expression. Any function here may raise a PostgreSQL error.
#pragma once

#include <array>
#include <optional>

#include "extension/planner/nodes.h"
#include "vector/metric.h"

namespace pgexact::node {

struct DistanceCall {
  // Or else only its second argument can be indexed.
  bool is_symmetric() const { return metric != Metric::maxsim; }

  Expr* call;
  std::array<Expr*, 2> arguments;
  Metric metric;
  bool is_similarity;
  bool is_guarded = false;  // in its score, by a CASE or the like, so that some rows skip it
};

std::optional<DistanceCall> as_distance_call(Expr* expression);

bool contains_distance(Expr* expression);

// Whether two expressions give the same vector, if neither fails. A cast to pgvector's type of so
// many dimensions changes no value.
bool is_same_vector(Expr* a, Expr* b);

// The operand of a cast from pgvector's types to real[], which changes no element; or else the
// expression itself.
Expr* without_array_cast(Expr* vector);

bool is_of_pgexact(Oid function);

// pgexact's operator on two arrays for this metric, in that schema; or InvalidOid.
Oid array_operator(Metric metric, Oid schema);

// The function of an operator or of a function call; InvalidOid for any other node.
Oid function_of(Expr* expression);
// Its arguments; NIL for any other node.
List*& arguments_of(Expr* expression);

}  // namespace pgexact::node
