#include "extension/index/storage/filter_values.h"

#include <bit>
#include <cmath>

#include "extension/expressions/distance_call.h"
#include "extension/expressions/json_access.h"
#include "extension/index/storage/json_signature.h"

extern "C" {
#include <catalog/pg_collation.h>
#include <catalog/pg_type.h>
#include <utils/array.h>
#include <utils/formatting.h>
#include <utils/lsyscache.h>
#include <utils/numeric.h>
#include <utils/uuid.h>
}

namespace pgexact::index {
namespace {

// More words would rule out more rows, but each adds 8 bytes to every row.
constexpr size_t most_json_words = 4;

std::string_view bytes_of(Datum string) {
  const text* plain = DatumGetTextPP(string);
  return {VARDATA_ANY(plain), VARSIZE_ANY_EXHDR(plain)};
}

std::optional<FilterKind> kind_of(Oid base) {
  using enum FilterKind;
  constexpr std::array<std::pair<Oid, FilterKind>, 17> kinds{{{BOOLOID, boolean},
                                                              {INT2OID, FilterKind::int2},
                                                              {INT4OID, FilterKind::int4},
                                                              {INT8OID, FilterKind::int8},
                                                              {FLOAT4OID, FilterKind::float4},
                                                              {FLOAT8OID, FilterKind::float8},
                                                              {DATEOID, date},
                                                              {TIMESTAMPOID, timestamp},
                                                              {TIMESTAMPTZOID, timestamptz},
                                                              {TEXTOID, FilterKind::text},
                                                              {VARCHAROID, FilterKind::text},
                                                              {NAMEOID, name},
                                                              {UUIDOID, uuid},
                                                              {NUMERICOID, numeric},
                                                              {BPCHAROID, character},
                                                              {JSONOID, json},
                                                              {JSONBOID, jsonb}}};
  const auto* found = std::ranges::find(kinds, base, &std::pair<Oid, FilterKind>::first);
  if (found != kinds.end()) return found->second;
  if (type_is_enum(base)) return enumeration;
  const Oid equality = lookup_type_cache(base, TYPECACHE_EQ_OPR)->eq_opr;
  return is_of_library(get_opcode(equality), "citext") ? std::optional(citext) : std::nullopt;
}

}  // namespace

// The last step of SplitMix64.
uint64_t scrambled(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

// FNV-1a, which does not depend on the byte order as PostgreSQL's hash does.
uint64_t hashed_value(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return std::max(least_value, hash);
}

// As PostgreSQL orders them: the zeros are equal, and so are all NaNs, above every number.
uint64_t float_value(double number) {
  if (std::isnan(number)) return UINT64_MAX;
  const auto bits = std::bit_cast<uint64_t>(number == 0 ? 0.0 : number);
  return bits >> 63 != 0 ? ~bits : bits | uint64_t{1} << 63;
}

uint64_t json_key_value(std::string_view text) {
  return text.starts_with('{') || text.starts_with('[') ? container_value : hashed_value(text);
}

std::optional<FilterType> filter_type(Oid type) {
  const Oid element = get_base_element_type(type);
  const bool is_array = element != InvalidOid;
  const std::optional<FilterKind> kind = kind_of(getBaseType(is_array ? element : type));
  if (!kind || (is_array && *kind >= FilterKind::json)) return {};
  return FilterType{*kind, is_array};
}

std::optional<FilterType> filter_type(Expr* column) {
  std::optional<FilterType> type = filter_type(type_of(column));
  if (type && type->kind == FilterKind::text && as_json_access(column))
    type->kind = FilterKind::json_key;
  return type;
}

Range values_of_column(std::span<const FilterType> columns, size_t number) {
  const auto documents = static_cast<size_t>(std::ranges::count_if(columns, &FilterType::is_json));
  const size_t spare = max_filter_columns - std::min(columns.size(), max_filter_columns);
  const size_t words = std::min(most_json_words, 1 + spare / std::max<size_t>(documents, 1));
  Range values{};
  for (const FilterType& type : columns.first(number + 1))
    values = {values.end(), type.is_json() ? words : 1};
  return values;
}

uint64_t scalar_value(FilterKind kind, Datum value) {
  switch (kind) {
    case FilterKind::boolean:
      return ordered_value(DatumGetBool(value) ? 1 : 0);
    case FilterKind::int2:
      return ordered_value(DatumGetInt16(value));
    case FilterKind::int4:
    case FilterKind::date:
      return ordered_value(DatumGetInt32(value));
    case FilterKind::int8:
    case FilterKind::timestamp:
    case FilterKind::timestamptz:
      return ordered_value(DatumGetInt64(value));
    case FilterKind::float4:
      return float_value(DatumGetFloat4(value));
    case FilterKind::float8:
      return float_value(DatumGetFloat8(value));
    case FilterKind::enumeration:
      return ordered_value(DatumGetObjectId(value));
    case FilterKind::text:
      return hashed_value(bytes_of(value));
    case FilterKind::json_key:
      return json_key_value(bytes_of(value));
    case FilterKind::character: {
      const std::string_view padded = bytes_of(value);
      return hashed_value(padded.substr(0, padded.find_last_not_of(' ') + 1));
    }
    case FilterKind::citext: {
      const std::string_view mixed = bytes_of(value);
      return hashed_value(str_tolower(mixed.data(), mixed.size(), DEFAULT_COLLATION_OID));
    }
    case FilterKind::name:
      return hashed_value(NameStr(*DatumGetName(value)));
    case FilterKind::uuid:
      return hashed_value({DatumGetPointer(value), UUID_LEN});
    case FilterKind::numeric:
      return hashed_value(numeric_normalize(DatumGetNumeric(value)));
    case FilterKind::json:
    case FilterKind::jsonb:
      break;
  }
  return null_value;
}

// Three of the upper 62 bits, and the one that every array has.
uint64_t signature_of(uint64_t element) {
  const uint64_t hash = scrambled(element);
  const auto bit = [&](int part) { return uint64_t{4} << (hash >> 20 * part & 0xfffff) % 62; };
  return least_value | bit(0) | bit(1) | bit(2);
}

std::span<NullableDatum> elements_of(Datum array) {
  ArrayType* plain = DatumGetArrayTypeP(array);
  const std::span elements(
      static_cast<NullableDatum*>(
          palloc_extended(sizeof(NullableDatum) * ArrayGetNItems(ARR_NDIM(plain), ARR_DIMS(plain)),
                          MCXT_ALLOC_HUGE)),
      static_cast<size_t>(ArrayGetNItems(ARR_NDIM(plain), ARR_DIMS(plain))));
  ArrayIterator iterator = array_create_iterator(plain, 0, nullptr);
  for (NullableDatum& element : elements) array_iterate(iterator, &element.value, &element.isnull);
  return elements;
}

ArrayValues element_values(FilterKind kind, Datum array) {
  const std::span<const NullableDatum> elements = elements_of(array);
  auto* values =
      static_cast<uint64_t*>(palloc_extended(sizeof(uint64_t) * elements.size(), MCXT_ALLOC_HUGE));
  size_t count = 0;
  for (const NullableDatum& element : elements) {
    if (!element.isnull) values[count++] = scalar_value(kind, element.value);
  }
  return {{values, count}, count < elements.size()};
}

void set_values(FilterType type, NullableDatum value, std::span<uint64_t> values) {
  if (value.isnull) {
    std::ranges::fill(values, null_value);
  } else if (type.is_json()) {
    sign_json(value.value, type.kind == FilterKind::json ? JSONOID : JSONBOID, values);
  } else {
    values[0] = pg([&] {
      if (!type.is_array) return scalar_value(type.kind, value.value);
      uint64_t bits = least_value;
      for (const uint64_t element : element_values(type.kind, value.value).values)
        bits |= signature_of(element);
      return bits;
    });
  }
}

}  // namespace pgexact::index
