// An interval's arithmetic holds whatever the same arithmetic gives for its members.
#include "search/interval.h"

#include <optional>
#include <random>

#include "support.h"

namespace pgexact::test {
namespace {

using Value = std::optional<double>;  // empty for NULL

constexpr std::array edge_numbers{-HUGE_VAL, -1e300, -3.0, -2.0,  -1.0, -0.3, -1e-300, 0.0,
                                  1e-300,    0.3,    1.0,  1.001, 2.0,  3.0,  1e300,   HUGE_VAL};

bool has_member(const Interval& values, Value value) {
  if (!value) return values.may_be_null;
  return std::isnan(*value) ? values.may_be_nan : values.least <= *value && *value <= values.most;
}

std::vector<Value> members_of(const Interval& values) {
  std::vector<Value> members{std::nullopt, NAN};
  members.insert(members.end(), edge_numbers.begin(), edge_numbers.end());
  std::erase_if(members, [&](Value value) { return !has_member(values, value); });
  return members;
}

Interval any_interval(std::mt19937& random) {
  const size_t first = random() % edge_numbers.size();
  Interval made{edge_numbers.at(first),
                edge_numbers.at(std::min<size_t>(first + random() % 9, 15))};
  if (random() % 8 == 0) made = {};
  made.may_be_nan = random() % 4 == 0;
  made.may_be_null = random() % 4 == 0 || !made.has_values();
  return made;
}

// As PostgreSQL compares them.
bool is_under(double a, double b) { return std::isnan(b) ? !std::isnan(a) : a < b; }

void check_members(Value x, Value y, const Interval& a, const Interval& b) {
  const auto strict = [&](auto operation) { return x && y ? Value(operation(*x, *y)) : Value(); };
  const auto check = [&](const char* name, const Interval& bounds, Value value) {
    if (has_member(bounds, value)) return;
    FAIL(name << " of " << x.value_or(-7) << " and " << y.value_or(-7) << ", with -7 for NULL");
  };
  check("sum", interval::add(a, b), strict(std::plus()));
  check("product", interval::multiply(a, b), strict(std::multiplies()));
  if (y != 0.0) check("quotient", interval::divide(a, b), strict(std::divides()));
  // PostgreSQL refuses a negative base unless the exponent is whole, and a negative power of zero.
  const bool has_power =
      !x || !y || ((*x != 0 || !(*y < 0)) && (!(*x < 0) || std::floor(*y) == *y));
  if (has_power)
    check("power", interval::power(a, b),
          strict([](double p, double q) { return std::pow(p, q); }));
  check("absolute value", interval::absolute(a), x ? Value(std::abs(*x)) : x);
  if (!x || !(*x < 0)) {
    const auto root = [](double value) { return std::sqrt(value); };
    check("root", interval::rising(a, root, 0), x ? Value(root(*x)) : x);
  }
  for (const double factor : {0.75, 1.25})
    check("widening", interval::widen(a, 0.3, 0), x ? Value(*x * factor) : x);
  check("coalesce", interval::coalesce(a, b), x ? x : y);
  check("least", interval::least(a, b), !x || (y && is_under(*y, *x)) ? y : x);
  check("greatest", interval::greatest(a, b), !x || (y && is_under(*x, *y)) ? y : x);
  check("<", interval::less(a, b), strict(is_under));
  check("<=", interval::at_most(a, b), strict([](double p, double q) { return !is_under(q, p); }));
}

// The set with a bit each for false, true and NULL.
Interval booleans(int bits) {
  Interval made{.may_be_null = (bits & 4) != 0};
  for (const int value : {0, 1}) {
    if ((bits >> value & 1) != 0) made = interval::either(made, Interval::of(value));
  }
  return made;
}

std::vector<Value> booleans_in(const Interval& values) {
  std::vector<Value> members{std::nullopt, 0, 1};
  std::erase_if(members, [&](Value value) { return !has_member(values, value); });
  return members;
}

// SQL's AND, which false decides, or its OR, which true decides.
Value joined(Value x, Value y, double decisive) {
  if (x == decisive || y == decisive) return decisive;
  return x && y ? x : Value();
}

}  // namespace

TEST_CASE("an operation on intervals holds its result for all their members") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 5000; ++trial) {
    const Interval a = any_interval(random);
    const Interval b = any_interval(random);
    for (const Value x : members_of(a)) {
      for (const Value y : members_of(b)) check_members(x, y, a, b);
    }
  }
  const Interval score = interval::divide(Interval::of(1), interval::add(Interval::of(1), {1, 3}));
  REQUIRE((score.least == 0.25 && score.most == 0.5 && !score.may_be_nan && !score.may_be_null));
}

TEST_CASE("a widened infinity covers the finite numbers that it may stand for") {
  REQUIRE(has_member(interval::widen(Interval::of(HUGE_VAL), 1e-14, 0), 1.7e308));
  REQUIRE(has_member(interval::widen(Interval::of(-HUGE_VAL), 1e-14, 0), -1.7e308));
}

TEST_CASE("AND and OR give just the values of three-valued logic") {
  const Interval a = booleans(GENERATE(range(1, 8)));
  const Interval b = booleans(GENERATE(range(1, 8)));
  for (const int decisive : {0, 1}) {
    int bits = 0;
    for (const Value x : booleans_in(a)) {
      for (const Value y : booleans_in(b))
        bits |= 1 << static_cast<int>(joined(x, y, decisive).value_or(2));
    }
    const Interval found = decisive == 0 ? interval::both_hold(a, b) : interval::any_holds(a, b);
    REQUIRE(booleans_in(found) == booleans_in(booleans(bits)));
  }
}

TEST_CASE("places are in the order of PostgreSQL's sort") {
  const bool descending = GENERATE(false, true);
  const SortOrder order{descending, GENERATE(false, true)};
  std::vector<uint64_t> places;
  places.reserve(edge_numbers.size() + 2);
  for (const double number : edge_numbers) places.push_back(order.place_of(number));
  places.push_back(order.place_of(NAN));
  if (descending) std::ranges::reverse(places);
  places.insert(order.nulls_first ? places.begin() : places.end(), order.place_of_null());
  REQUIRE(std::ranges::adjacent_find(places, std::greater_equal()) == places.end());
  REQUIRE(order.place_of(-0.0) == order.place_of(0));
  REQUIRE(order.first_place(Interval::anything()) == places.front());
  REQUIRE(order.last_place(Interval::anything()) == places.back());
  REQUIRE(order.last_place({1, 2}) == order.place_of(descending ? 1 : 2));
}

}  // namespace pgexact::test
