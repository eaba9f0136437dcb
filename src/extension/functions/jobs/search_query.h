// Turns a table function's candidates into a LATERAL search of an exact index, where they are a
// plain or filtered read of an indexed column.
//
// The search is built on the query's own tree. Printing that and parsing it again would depend on
// the session's settings and on the caller's rights to schemas. Any function here may raise a
// PostgreSQL error, and its result lives in the current memory context.
#pragma once

#include <array>
#include <optional>

#include "extension/functions/jobs/query_source.h"
#include "vector/metric.h"

namespace pgexact {

struct IndexSearch {
  const QuerySource& candidates;
  Metric metric;
  Oid schema;  // of pgexact's operators
  size_t k;    // only a guess, with a `max_distance`
  bool excludes_equal_keys = false;
  std::optional<double> max_distance{};
};

// The search's parameters are the number of the first query to search for, how many follow it,
// their dimensions, their elements in one array, and all queries' keys if equal ones are excluded.
using ParameterTypes = std::array<Oid, 5>;
ParameterTypes parameter_types(const IndexSearch& search, Oid key_type);

// A query that returns each query vector's number from 0, a candidate's key and their distance.
// Equal distances rank in the table's order. Null if the candidates' query is of another kind.
Query* search_query(const IndexSearch& search, Oid key_type);

}  // namespace pgexact
