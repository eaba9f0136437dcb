// Which values of a filter column may satisfy a comparison with one SQL value.
//
// Any function here may raise a PostgreSQL error.
#pragma once

#include "extension/index/storage/filter_values.h"

namespace pgexact::node {

using index::FilterKind;
using index::FilterType;

// A b-tree strategy number, or this.
inline constexpr int not_equal_strategy = 6;

// Under any other collation, equal strings may differ in their bytes.
bool compares_bytes(Oid collation);
// Whether values that are equal under this collation have the same filter value.
bool has_plain_equality(FilterKind kind, Oid collation);

// The operator's strategy, if it is one of the type's usual comparisons that a sieve can run; or
// else 0. The column is its left operand.
int strategy_of(Oid operation, Oid collation, Oid column_type, FilterType column, FilterKind other);

// Column values under `least` are less than the SQL value, and those over `most` are greater.
struct Place {
  uint64_t least;
  uint64_t most;
  bool is_exact;  // the values in between all equal it
};

Place place_of(FilterKind column, FilterKind other, Datum value);

// Up to two pairs of ends, for a sieve_ranges step.
struct ValueRanges {
  std::array<uint64_t, 4> ends;
  size_t count;
};

ValueRanges ranges_for(int strategy, const Place& place);

}  // namespace pgexact::node
