// Turning a recognised condition into the steps of a sieve.
#include <numeric>

#include "extension/executor/conditions/column_tests.h"

namespace pgexact::node {
namespace {

using Keeps = Steps::Keeps;

// A set is quicker than more ranges than these.
constexpr size_t most_ranges = 6;

Steps decided(bool is_true) { return {is_true ? Keeps::all : Keeps::nothing, true}; }

}  // namespace

Steps ColumnTest::steps(Reach reach, double allowance) {
  if (kind_ == Kind::unknown) return {};
  if (!parts_.empty()) return joined_steps(reach, allowance);
  if (kind_ == Kind::fixed) return one_step(sieve_ranges, ranges_);
  if (kind_ == Kind::keys) {
    if (reach == Reach::none || !keys_->read(allowance)) return {};
    std::vector<NullableDatum> others;
    for (const Datum key : keys_->values()) others.push_back({key, false});
    return equal_to_any(others);
  }
  const std::optional<NullableDatum> other = other_->compute(reach != Reach::none);
  if (!other) return {};
  if (other->isnull) return decided(false);
  return kind_ == Kind::constant ? decided(DatumGetBool(other->value)) : steps_for(other->value);
}

// PostgreSQL evaluates the parts in order, until one decides. A row that fails an OR has met each.
Steps ColumnTest::joined_steps(Reach reach, double allowance) {
  const bool either = kind_ == Kind::either;
  Steps all = decided(!either);
  for (ColumnTest& part : parts_) {
    const Steps own = part.steps(either ? reach : std::min(reach, Reach::start), allowance);
    if (part.kind_ != Kind::constant || !own.is_whole) {
      if (!either || reach != Reach::failed) reach = Reach::none;
    }
    if (own.keeps == (either ? Keeps::all : Keeps::nothing)) return own;
    all.is_whole = all.is_whole && own.is_whole;
    if (own.keeps != Keeps::some) continue;
    all.sieve.append(own.sieve);
    if (std::exchange(all.keeps, Keeps::some) == Keeps::some)
      all.sieve.add(either ? sieve_either : sieve_both);
  }
  return all;
}

Steps ColumnTest::one_step(uint32_t kind, std::span<const uint64_t> words) const {
  if (words.empty()) return decided(false);
  if (words.size() > max_tried_words) return {};
  Steps made{Keeps::some, true};
  made.sieve.add(kind, column_, words);
  return made;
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
  if (elements.has_null) return decided(false);
  return one_step(sieve_bits, std::array{std::reduce(elements.values.begin(), elements.values.end(),
                                                     index::least_value, std::bit_or())});
}

Steps ColumnTest::equal_to_any(std::span<const NullableDatum> others) const {
  std::vector<uint64_t> ends;
  bool are_points = true;
  for (const NullableDatum& other : others) {
    if (other.isnull) continue;
    const Place place = pg([&] { return place_of(type_.kind, other_kind_, other.value); });
    if (place.least > place.most) continue;
    ends.insert(ends.end(), {place.least, place.most});
    are_points = are_points && place.least == place.most;
  }
  if (!are_points || ends.size() <= 2 * most_ranges) return one_step(sieve_ranges, ends);
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
  Steps made{Keeps::some, true};
  made.sieve.add_set(column_, ends);
  return made;
}

Steps ColumnTest::unequal_to_all(std::span<const NullableDatum> others) const {
  if (others.empty()) return decided(true);
  if (std::ranges::any_of(others, &NullableDatum::isnull)) return decided(false);
  if (others.size() > most_ranges) return {};
  Steps made{Keeps::some, true};
  for (const NullableDatum& other : others) {
    const ValueRanges ranges = pg([&] {
      return ranges_for(not_equal_strategy, place_of(type_.kind, other_kind_, other.value));
    });
    made.sieve.add(sieve_ranges, column_, ranges.ends);
    if (made.sieve.steps.size() > 1) made.sieve.add(sieve_both);
  }
  return made;
}

}  // namespace pgexact::node
