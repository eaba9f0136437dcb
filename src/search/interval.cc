#include "search/interval.h"

#include <algorithm>
#include <bit>

namespace pgexact {
namespace interval {
namespace {

bool holds(const Interval& a, double number) { return a.least <= number && number <= a.most; }
bool has_infinity(const Interval& a) { return holds(a, HUGE_VAL) || holds(a, -HUGE_VAL); }

Interval without_null(Interval a) {
  a.may_be_null = false;
  return a;
}

// What NULL and NaN make of an operator's result.
Interval without_numbers(const Interval& a, const Interval& b) {
  return {.may_be_nan = (a.may_be_nan && b.has_values()) || (b.may_be_nan && a.has_values()),
          .may_be_null = a.may_be_null || b.may_be_null};
}

// For an operator that is monotone in each operand. A corner with no number, such as 0 × ∞, lies
// between 0 and the other corners' values.
template <class Operator>
Interval at_corners(const Interval& a, const Interval& b, Operator operate) {
  Interval made = without_numbers(a, b);
  if (!a.has_numbers() || !b.has_numbers()) return made;
  for (const double corner : {operate(a.least, b.least), operate(a.least, b.most),
                              operate(a.most, b.least), operate(a.most, b.most)}) {
    made.least = std::min(made.least, std::isnan(corner) ? 0 : corner);
    made.most = std::max(made.most, std::isnan(corner) ? 0 : corner);
    made.may_be_nan = made.may_be_nan || std::isnan(corner);
  }
  return made;
}

// These two ignore NULL, and take NaN as the largest value.
uint64_t lowest(const Interval& a) { return SortOrder{}.first_place(without_null(a)); }
uint64_t highest(const Interval& a) { return SortOrder{}.last_place(without_null(a)); }

Interval condition(bool may_hold, bool may_be_false, bool may_be_null) {
  Interval made{.may_be_null = may_be_null};
  if (may_hold) made = either(made, Interval::of(1));
  return may_be_false ? either(made, Interval::of(0)) : made;
}

Interval opposite(const Interval& a) {
  return condition(a.may_be_false(), a.may_hold(), a.may_be_null);
}

// GREATEST and LEAST ignore a NULL operand.
Interval with_lone_operands(Interval made, const Interval& a, const Interval& b) {
  if (a.may_be_null) made = either(made, b);
  if (b.may_be_null) made = either(made, a);
  made.may_be_null = a.may_be_null && b.may_be_null;
  return made;
}

}  // namespace

Interval either(const Interval& a, const Interval& b) {
  return {std::min(a.least, b.least), std::max(a.most, b.most), a.may_be_nan || b.may_be_nan,
          a.may_be_null || b.may_be_null};
}

Interval negate(const Interval& a) { return {-a.most, -a.least, a.may_be_nan, a.may_be_null}; }

Interval absolute(const Interval& a) {
  if (!a.has_numbers()) return a;
  return {std::max({a.least, -a.most, 0.0}), std::max(a.most, -a.least), a.may_be_nan,
          a.may_be_null};
}

Interval add(const Interval& a, const Interval& b) {
  return at_corners(a, b, [](double x, double y) { return x + y; });
}

Interval multiply(const Interval& a, const Interval& b) {
  Interval made = at_corners(a, b, [](double x, double y) { return x * y; });
  made.may_be_nan =
      made.may_be_nan || (holds(a, 0) && has_infinity(b)) || (holds(b, 0) && has_infinity(a));
  return made;
}

Interval divide(const Interval& a, const Interval& b) {
  const auto quotient = [](double x, double y) { return x / y; };
  Interval made = without_numbers(a, b);
  if (b.most > 0)
    made = either(made, at_corners(a, {b.least > 0 ? b.least : 0.0, b.most}, quotient));
  if (b.least < 0)
    made = either(made, at_corners(a, {b.least, b.most < 0 ? b.most : -0.0}, quotient));
  return made;
}

Interval power(const Interval& a, const Interval& b) {
  const auto raise = [](double x, double y) { return std::pow(std::abs(x), y); };
  // A negative base has a power only if the exponent is whole, and then one of either sign.
  Interval made = at_corners(absolute(a), b, raise);
  const bool is_even = b.least == b.most && std::fmod(b.least, 2) == 0;
  if (a.least < 0 && !is_even)
    made = either(made, negate(at_corners(absolute({a.least, 0}), b, raise)));
  // Even with NaN, 1 to any power is 1, and so is anything to the power 0.
  const bool gives_one = (b.may_be_nan && holds(a, 1)) || (a.may_be_nan && holds(b, 0));
  return gives_one ? either(made, Interval::of(1)) : made;
}

Interval rising(const Interval& a, double (*function)(double), double first, double last) {
  Interval made{.may_be_nan = a.may_be_nan, .may_be_null = a.may_be_null};
  if (std::max(a.least, first) <= std::min(a.most, last)) {
    made.least = function(std::max(a.least, first));
    made.most = function(std::min(a.most, last));
  }
  return made;
}

Interval widen(const Interval& a, double share, double constant) {
  if (!a.has_numbers()) return a;
  // An infinite end may stand for a finite number that is too large for float64.
  const double least = std::min(a.least, 1e308);
  const double most = std::max(a.most, -1e308);
  return {least - std::abs(least) * share - constant, most + std::abs(most) * share + constant,
          a.may_be_nan, a.may_be_null};
}

Interval coalesce(const Interval& a, const Interval& b) {
  return a.may_be_null ? either(without_null(a), b) : a;
}

Interval least(const Interval& a, const Interval& b) {
  Interval made{.may_be_nan = a.may_be_nan && b.may_be_nan};
  if (a.has_numbers() && b.has_numbers()) {
    made = either(made, {std::min(a.least, b.least), std::min(a.most, b.most)});
  }
  if (a.may_be_nan) made = either(made, {b.least, b.most});
  if (b.may_be_nan) made = either(made, {a.least, a.most});
  return with_lone_operands(made, a, b);
}

Interval greatest(const Interval& a, const Interval& b) {
  return with_lone_operands(at_corners(a, b, [](double x, double y) { return std::max(x, y); }), a,
                            b);
}

Interval less(const Interval& a, const Interval& b) {
  const bool compares = a.has_values() && b.has_values();
  return condition(compares && lowest(a) < highest(b), compares && highest(a) >= lowest(b),
                   a.may_be_null || b.may_be_null);
}

Interval at_most(const Interval& a, const Interval& b) { return opposite(less(b, a)); }

Interval both_hold(const Interval& a, const Interval& b) {
  const auto may_not_be_false = [](const Interval& one) {
    return one.may_hold() || one.may_be_null;
  };
  return condition(
      a.may_hold() && b.may_hold(), a.may_be_false() || b.may_be_false(),
      (a.may_be_null && may_not_be_false(b)) || (b.may_be_null && may_not_be_false(a)));
}

Interval any_holds(const Interval& a, const Interval& b) {
  return opposite(both_hold(opposite(a), opposite(b)));
}

}  // namespace interval

uint64_t SortOrder::place_of(double value) const {
  const auto bits = std::bit_cast<uint64_t>(value == 0 ? 0.0 : value);
  uint64_t place = bits >> 63 != 0 ? ~bits : bits | uint64_t{1} << 63;
  if (std::isnan(value)) place = UINT64_MAX - 1;
  return descending ? ~place : place;
}

uint64_t SortOrder::first_place(const Interval& values) const {
  uint64_t first = values.may_be_null ? place_of_null() : UINT64_MAX;
  if (values.may_be_nan) first = std::min(first, place_of(NAN));
  if (values.has_numbers())
    first = std::min(first, place_of(descending ? values.most : values.least));
  return first;
}

uint64_t SortOrder::last_place(const Interval& values) const {
  return ~SortOrder{!descending, !nulls_first}.first_place(values);
}

}  // namespace pgexact
