// Turns SQL values into the 64-bit values that filter pages store and sieves test.
//
// Equal SQL values give equal numbers, and those of an ordered kind keep their order. All of this
// is part of the page format, so it must not change. Any function here may raise a PostgreSQL
// error.
#pragma once

#include <optional>
#include <string_view>

#include "extension/pg/boundary.h"
#include "search/sieve.h"
#include "util/range.h"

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
  // Only equal or not.
  enumeration,
  text,
  name,
  uuid,
  numeric,
  json_key,   // a text that ->> or the like has taken from JSON
  character,  // char(n), whose trailing spaces do not count
  citext,
  // Signatures: see json_signature.h.
  json,
  jsonb,
};

constexpr bool is_ordered(FilterKind kind) { return kind <= FilterKind::timestamptz; }

struct FilterType {
  bool is_json() const { return kind >= FilterKind::json; }

  FilterKind kind;
  bool is_array;
};

// Sees through domains.
std::optional<FilterType> filter_type(Oid type);
// For an index's column.
std::optional<FilterType> filter_type(Expr* column);

// Which of a slot's values belong to one of an index's filter columns. JSON takes several, as far
// as the other columns leave room.
Range values_of_column(std::span<const FilterType> columns, size_t number);

inline uint64_t ordered_value(int64_t number) {
  return std::max(least_value, static_cast<uint64_t>(number) ^ uint64_t{1} << 63);
}

uint64_t float_value(double number);
uint64_t hashed_value(std::string_view bytes);
uint64_t scrambled(uint64_t bits);

// Every array and object has this value as a json_key. Formats before 5 may have its text's hash.
inline constexpr uint64_t container_value = least_value;
uint64_t json_key_value(std::string_view text);

uint64_t scalar_value(FilterKind kind, Datum value);

// An array's value has the bits of each element's signature. So it has all the bits of any array
// that it contains.
uint64_t signature_of(uint64_t element);

struct ArrayValues {
  std::span<uint64_t> values;  // of the elements that are not NULL, in the current memory context
  bool has_null;
};
ArrayValues element_values(FilterKind kind, Datum array);

// Sets a row's values for one column. Unlike the others, it throws C++ exceptions only.
void set_values(FilterType type, NullableDatum value, std::span<uint64_t> values);

// The elements of an array, in the current memory context.
std::span<NullableDatum> elements_of(Datum array);

}  // namespace pgexact::index
