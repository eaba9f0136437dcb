#include "extension/executor/conditions/value_ranges.h"

namespace pgexact::node {
namespace {

using index::least_value;
using index::ordered_value;

constexpr Place anywhere{least_value, UINT64_MAX, false};

// Kinds that one family of operators compares with each other.
FilterKind family_of(FilterKind kind) {
  if (kind == FilterKind::int2 || kind == FilterKind::int4) return FilterKind::int8;
  if (kind == FilterKind::float4) return FilterKind::float8;
  if (kind == FilterKind::date || kind == FilterKind::timestamptz) return FilterKind::timestamp;
  return kind == FilterKind::name || kind == FilterKind::json_key ? FilterKind::text : kind;
}

// The least and the most that the session's clocks are ahead of UTC, within days of this time.
std::pair<int64, int64> zone_offsets_near(int64 time) {
  std::pair<int64, int64> offsets{INT64_MAX, INT64_MIN};
  for (int day = -9; day <= 9; ++day) {
    const pg_time_t seconds = timestamptz_to_time_t(time) + int64{day} * SECS_PER_DAY;
    const int64 offset = pg_localtime(&seconds, session_timezone)->tm_gmtoff * USECS_PER_SEC;
    offsets = {std::min(offsets.first, offset), std::max(offsets.second, offset)};
  }
  return offsets;
}

int64 day_of(int64 time) { return time / USECS_PER_DAY - (time % USECS_PER_DAY < 0 ? 1 : 0); }

// For unlike kinds of date and time. Local times are out of order where the clocks change, so this
// allows for every offset nearby.
Place place_of_time(FilterKind column, FilterKind other, Datum value) {
  constexpr int64 farthest_day = 2'000'000;  // well within every type's range
  const int64 day =
      other == FilterKind::date ? DatumGetDateADT(value) : day_of(DatumGetInt64(value));
  if (std::abs(day) > farthest_day) return anywhere;
  int64 least = other == FilterKind::date ? day * USECS_PER_DAY : DatumGetInt64(value);
  int64 most = least;
  if (column == FilterKind::timestamptz || other == FilterKind::timestamptz) {
    const auto [behind, ahead] = zone_offsets_near(least);
    least += other == FilterKind::timestamptz ? behind : -ahead;
    most += other == FilterKind::timestamptz ? ahead : -behind;
  }
  if (column != FilterKind::date) return {ordered_value(least), ordered_value(most), least == most};
  // If no midnight is in between, the ends cross.
  return {ordered_value(day_of(least - 1) + 1), ordered_value(day_of(most)), least == most};
}

}  // namespace

bool compares_bytes(Oid collation) {
  return collation != InvalidOid && get_collation_isdeterministic(collation);
}

bool has_plain_equality(FilterKind kind, Oid collation) {
  const bool has_collation = family_of(kind) == FilterKind::text || kind == FilterKind::character;
  return !has_collation || compares_bytes(collation);
}

int strategy_of(Oid operation, Oid collation, Oid column_type, FilterType column,
                FilterKind other) {
  if (column.is_array || column.is_json() || family_of(column.kind) != family_of(other) ||
      !has_plain_equality(column.kind, collation))
    return 0;
  const Oid family =
      lookup_type_cache(getBaseType(column_type), TYPECACHE_BTREE_OPFAMILY)->btree_opf;
  const int strategy = get_op_opfamily_strategy(operation, family);
  if (!is_ordered(column.kind)) return strategy == BTEqualStrategyNumber ? strategy : 0;
  if (strategy != 0) return strategy;
  return get_op_opfamily_strategy(get_negator(operation), family) == BTEqualStrategyNumber
             ? not_equal_strategy
             : 0;
}

Place place_of(FilterKind column, FilterKind other, Datum value) {
  if (column != other && family_of(column) == FilterKind::timestamp)
    return place_of_time(column, other, value);
  if (column == FilterKind::json_key &&
      (other == FilterKind::name ? index::json_key_value(NameStr(*DatumGetName(value)))
                                 : index::scalar_value(column, value)) == index::container_value)
    return anywhere;
  const uint64_t own = index::scalar_value(other, value);
  return {own, own, own != least_value};
}

ValueRanges ranges_for(int strategy, const Place& place) {
  const uint64_t under = place.is_exact ? place.least - 1 : place.most;
  // Nothing is over the largest value, which this leaves in.
  const uint64_t over = place.is_exact ? std::max(place.most, place.most + 1) : place.least;
  switch (strategy) {
    case BTLessStrategyNumber:
      return {{least_value, under}, 2};
    case BTLessEqualStrategyNumber:
      return {{least_value, place.most}, 2};
    case BTEqualStrategyNumber:
      return {{place.least, place.most}, 2};
    case BTGreaterEqualStrategyNumber:
      return {{place.least, UINT64_MAX}, 2};
    case BTGreaterStrategyNumber:
      return {{over, UINT64_MAX}, 2};
    default:
      return {{least_value, under, over, UINT64_MAX}, 4};
  }
}

}  // namespace pgexact::node
