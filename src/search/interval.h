// The values that a SQL number may have, and arithmetic on such sets.
//
// A result holds every value that the operation gives for members of its operands. Where
// PostgreSQL raises an error there is no value. Sums, products and quotients round as float64 does,
// which keeps order, so they need no margin.
#pragma once

#include <cmath>
#include <cstdint>

namespace pgexact {

struct Interval {
  static Interval of(double number) {
    return std::isnan(number) ? Interval{.may_be_nan = true} : Interval{number, number};
  }
  static Interval null() { return {.may_be_null = true}; }
  static Interval not_null() { return {-HUGE_VAL, HUGE_VAL, true}; }
  static Interval anything() { return {-HUGE_VAL, HUGE_VAL, true, true}; }

  bool has_numbers() const { return least <= most; }
  bool has_values() const { return has_numbers() || may_be_nan; }
  // As a boolean, which is 1 for true, 0 for false, or NULL.
  bool may_hold() const { return most >= 1; }
  bool may_be_false() const { return least < 1; }

  double least = HUGE_VAL;
  double most = -HUGE_VAL;
  bool may_be_nan = false;
  bool may_be_null = false;
};

namespace interval {

Interval either(const Interval& a, const Interval& b);

Interval negate(const Interval& a);
Interval absolute(const Interval& a);
Interval add(const Interval& a, const Interval& b);
Interval multiply(const Interval& a, const Interval& b);
Interval divide(const Interval& a, const Interval& b);
Interval power(const Interval& a, const Interval& b);

// For a function that never falls, and that takes only the numbers from `first` to `last`.
Interval rising(const Interval& a, double (*function)(double), double first = -HUGE_VAL,
                double last = HUGE_VAL);
// Moves each end outwards by a share of itself, and by a constant.
Interval widen(const Interval& a, double share, double constant);

// As SQL's functions of these names.
Interval coalesce(const Interval& a, const Interval& b);
Interval least(const Interval& a, const Interval& b);
Interval greatest(const Interval& a, const Interval& b);

// Conditions, in SQL's three-valued logic. NaN is the largest value.
Interval less(const Interval& a, const Interval& b);
Interval at_most(const Interval& a, const Interval& b);
Interval both_hold(const Interval& a, const Interval& b);
Interval any_holds(const Interval& a, const Interval& b);

}  // namespace interval

// Gives each value of a sort key a place. Equal values share one, and earlier ones have smaller.
struct SortOrder {
  uint64_t place_of(double value) const;
  uint64_t place_of_null() const { return nulls_first ? 0 : UINT64_MAX; }
  uint64_t first_place(const Interval& values) const;
  uint64_t last_place(const Interval& values) const;

  bool descending = false;
  bool nulls_first = false;
};

}  // namespace pgexact
