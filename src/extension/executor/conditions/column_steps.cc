// Turning a recognised condition into the steps of a sieve.
#include <numeric>

#include "extension/executor/conditions/column_tests.h"

namespace pgexact::node {
Steps ColumnTest::steps(Reach reach, double allowance) {
  if (kind_ == Kind::unknown) return {};
  if (!parts_.empty()) return joined_steps(reach, allowance);
  if (json_) return json_->steps(reach != Reach::none);
  if (kind_ == Kind::fixed) return one_step(sieve_ranges, ranges_);
  if (kind_ == Kind::keys) {
    if (reach == Reach::none || !keys_->read(allowance)) return {};
    std::vector<NullableDatum> others;
    for (const Datum key : keys_->values()) others.push_back({key, false});
    return equal_to_any(others);
  }
  const std::optional<NullableDatum> other = other_->compute(reach != Reach::none);
  if (!other) return {};
  if (other->isnull) return Steps::decided(false);
  return kind_ == Kind::constant ? Steps::decided(DatumGetBool(other->value))
                                 : steps_for(other->value);
}

// PostgreSQL evaluates the parts in order, until one decides. A row that fails an OR has met each.
Steps ColumnTest::joined_steps(Reach reach, double allowance) {
  const bool either = kind_ == Kind::either;
  Steps all = Steps::decided(!either);
  for (ColumnTest& part : parts_) {
    const Steps own = part.steps(either ? reach : std::min(reach, Reach::start), allowance);
    if (part.kind_ != Kind::constant || !own.is_whole) {
      if (!either || reach != Reach::failed) reach = Reach::none;
    }
    all.join(own, either);
    if (all.keeps == (either ? Steps::Keeps::all : Steps::Keeps::nothing)) break;
  }
  return all;
}

Steps ColumnTest::steps_for(Datum other) const {
  if (kind_ == Kind::any_of) return equal_to_any(pg([&] { return index::elements_of(other); }));
  if (kind_ == Kind::none_of) return unequal_to_all(pg([&] { return index::elements_of(other); }));
  if (kind_ == Kind::comparison || kind_ == Kind::has_element) {
    const Place place = pg([&] { return place_of(type_.kind, other_kind_, other); });
    if (kind_ == Kind::has_element) {
      return place.least == place.most
                 ? one_step(sieve_bits, std::array{index::signature_of(place.least)})
                 : Steps{};
    }
    const ValueRanges ranges = ranges_for(strategy_, place);
    return one_step(sieve_ranges, std::span(ranges.ends).first(ranges.count));
  }
  const index::ArrayValues elements = pg([&] { return index::element_values(type_.kind, other); });
  std::ranges::transform(elements.values, elements.values.begin(), index::signature_of);
  if (kind_ == Kind::overlaps) return one_step(sieve_bits, elements.values);
  if (elements.has_null) return Steps::decided(false);
  return one_step(sieve_bits, std::array{std::reduce(elements.values.begin(), elements.values.end(),
                                                     index::least_value, std::bit_or())});
}

Steps ColumnTest::equal_to_any(std::span<const NullableDatum> others) const {
  std::vector<uint64_t> ends;
  for (const NullableDatum& other : others) {
    if (other.isnull) continue;
    const Place place = pg([&] { return place_of(type_.kind, other_kind_, other.value); });
    if (place.least > place.most) continue;
    ends.insert(ends.end(), {place.least, place.most});
  }
  return Steps::within(column_->values.first, std::move(ends));
}

Steps ColumnTest::unequal_to_all(std::span<const NullableDatum> others) const {
  if (others.empty()) return Steps::decided(true);
  if (std::ranges::any_of(others, &NullableDatum::isnull)) return Steps::decided(false);
  if (others.size() > most_ranges) return {};
  Steps made = Steps::decided(true);
  for (const NullableDatum& other : others) {
    const ValueRanges ranges = pg([&] {
      return ranges_for(not_equal_strategy, place_of(type_.kind, other_kind_, other.value));
    });
    made.join(one_step(sieve_ranges, ranges.ends), false);
  }
  return made;
}

}  // namespace pgexact::node
