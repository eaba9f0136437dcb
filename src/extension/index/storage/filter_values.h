// Turns SQL values into the 64-bit values that filter pages store and sieves test.
//
// Equal SQL values give equal numbers, and those of an ordered kind keep their order. All of this
// is part of the page format, so it must not change. Any function here may raise a PostgreSQL
// error.
#pragma once

#include <optional>

#include "extension/pg/boundary.h"
#include "search/sieve.h"

namespace pgexact::index {

inline constexpr uint64_t null_value = 1;
inline constexpr uint64_t least_value = 2;  // the three least bigints share it

enum class FilterKind : uint8_t {
  // Ordered.
  boolean,
  int2,
  int4,
  int8,
  float4,
  float8,
  date,
  timestamp,
  timestamptz,
  // Only equal or not. A name can be compared with a column, but cannot be one.
  enumeration,
  text,
  name,
  uuid,
  numeric,
};

constexpr bool is_ordered(FilterKind kind) { return kind <= FilterKind::timestamptz; }

struct FilterType {
  FilterKind kind;
  bool is_array;
};

// Sees through domains.
std::optional<FilterType> filter_type(Oid type);

inline uint64_t ordered_value(int64_t number) {
  return std::max(least_value, static_cast<uint64_t>(number) ^ uint64_t{1} << 63);
}

uint64_t scalar_value(FilterKind kind, Datum value);

// An array's value has the bits of each element's signature. So it has all the bits of any array
// that it contains.
uint64_t signature_of(uint64_t element);

struct ArrayValues {
  std::span<uint64_t> values;  // of the elements that are not NULL, in the current memory context
  bool has_null;
};
ArrayValues element_values(FilterKind kind, Datum array);

uint64_t filter_value(FilterType type, NullableDatum value);

// The elements of an array, in the current memory context.
std::span<NullableDatum> elements_of(Datum array);

}  // namespace pgexact::index
