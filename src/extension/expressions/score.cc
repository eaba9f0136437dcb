#include "extension/expressions/score.h"

#include <string_view>

#include "codec/codec.h"
#include "extension/pg/numbers.h"

namespace pgexact {
namespace {

using Kind = Score::Step::Kind;
using Unary = Interval (*)(const Interval&);
using Binary = Interval (*)(const Interval&, const Interval&);

// A numeric keeps 15 digits of a float8, and at least 16 digits or places of any result.
Interval as_numeric(const Interval& a) { return interval::widen(a, 1e-14, 1e-15); }
// It keeps only 6 digits of a float4.
Interval as_short_numeric(const Interval& a) { return interval::widen(a, 1e-5, 0); }
// The C library's functions may be a little out of order, and a large bigint is no float64.
Interval roughly(const Interval& a) { return interval::widen(a, 1e-14, 1e-300); }
Interval as_real(const Interval& a) {
  return interval::rising(a, [](double x) { return double{static_cast<float>(x)}; });
}

Interval one_minus(const Interval& a) {
  return interval::add(Interval::of(1), interval::negate(a));
}

template <double (*function)(double)>
Interval exact(const Interval& a) {
  return interval::rising(a, function);
}
template <double (*function)(double)>
Interval rough(const Interval& a) {
  return roughly(interval::rising(a, function));
}
template <double (*function)(double)>
Interval of_positive(const Interval& a) {
  return roughly(interval::rising(a, function, 0));
}

template <double (*function)(double)>
Interval to_places(const Interval& a, const Interval& places) {
  if (places.least != places.most || std::abs(places.least) > 100) return Interval::anything();
  Interval unit = Interval::of(std::pow(10, places.least));
  unit.may_be_null = places.may_be_null;
  return interval::divide(exact<function>(roughly(interval::multiply(a, unit))), unit);
}

struct UnaryFunction {
  std::string_view name;
  Unary bound;
};
constexpr UnaryFunction unary_functions[] = {
    {"-", interval::negate},
    {"@", interval::absolute},
    {"abs", interval::absolute},
    {"floor", exact<::floor>},
    {"ceil", exact<::ceil>},
    {"ceiling", exact<::ceil>},
    {"trunc", exact<::trunc>},
    {"exp", rough<::exp>},
    {"cbrt", rough<::cbrt>},
    {"atan", rough<::atan>},
    {"tanh", rough<::tanh>},
    {"sqrt", of_positive<::sqrt>},
    {"|/", of_positive<::sqrt>},
    {"ln", of_positive<::log>},
    {"log", of_positive<::log10>},
    {"log10", of_positive<::log10>},
    {"acos",
     [](const Interval& a) {
       return roughly(interval::negate(interval::rising(
           a, [](double x) { return -std::acos(x); }, -1, 1)));
     }},
};

Interval rough_power(const Interval& a, const Interval& b) {
  return roughly(interval::power(a, b));
}

struct BinaryFunction {
  std::string_view name;
  Binary bound;
};
constexpr BinaryFunction binary_functions[] = {
    {"+", interval::add},
    {"-",
     [](const Interval& a, const Interval& b) { return interval::add(a, interval::negate(b)); }},
    {"*", interval::multiply},
    {"/", interval::divide},
    {"^", rough_power},
    {"pow", rough_power},
    {"power", rough_power},
    {"round", to_places<::round>},
    {"trunc", to_places<::trunc>},
    {"<", interval::less},
    {"<=", interval::at_most},
    {">", [](const Interval& a, const Interval& b) { return interval::less(b, a); }},
    {">=", [](const Interval& a, const Interval& b) { return interval::at_most(b, a); }},
    {"=",
     [](const Interval& a, const Interval& b) {
       return interval::both_hold(interval::at_most(a, b), interval::at_most(b, a));
     }},
};

template <class Function, size_t count>
auto bound_for(const Function (&functions)[count], std::string_view name) {
  const Function* found = std::ranges::find(functions, name, &Function::name);
  return found != std::end(functions) ? found->bound : nullptr;
}

// Of one of PostgreSQL's own operators or functions on numbers; else empty.
std::string_view builtin_name(Expr* expression) {
  const Oid function = function_of(expression);
  if (function == InvalidOid || function >= FirstGenbkiObjectId ||
      !std::ranges::all_of(items<Expr>(arguments_of(expression)), is_number, type_of)) {
    return {};
  }
  if (IsA(expression, FuncExpr)) return get_func_name(function);
  const Oid operation = as<OpExpr>(expression)->opno;
  return operation < FirstGenbkiObjectId ? get_opname(operation) : "";
}

class Compiler {
 public:
  explicit Compiler(bool takes_inputs_apart) : takes_inputs_apart_(takes_inputs_apart) {}

  std::optional<Score> compile(Expr* expression) {
    return add(expression, false) ? std::optional(score_) : std::nullopt;
  }

 private:
  bool push(Score::Step step) {
    if (score_.step_count == Score::most_steps) return false;
    score_.steps.at(score_.step_count++) = step;
    return true;
  }
  bool push(Kind kind, double value = 0) { return push({kind, value, nullptr, nullptr}); }
  bool apply(Unary bound) { return bound != nullptr && push({Kind::unary, 0, bound, nullptr}); }
  bool apply(Binary bound) { return bound != nullptr && push({Kind::binary, 0, nullptr, bound}); }

  bool add(Expr* expression, bool is_guarded) {
    check_stack_depth();
    if (!contains_distance(expression))
      return add_slow_arithmetic(expression, is_guarded) || add_input(expression, is_guarded);
    if (const std::optional<DistanceCall> call = as_distance_call(expression))
      return add_call(*call, is_guarded);
    switch (nodeTag(expression)) {
      case T_CoalesceExpr:
        return fold(as<CoalesceExpr>(expression)->args, interval::coalesce, is_guarded, true);
      case T_MinMaxExpr: {
        const auto* extreme = as<MinMaxExpr>(expression);
        return fold(extreme->args, extreme->op == IS_LEAST ? interval::least : interval::greatest,
                    is_guarded, is_guarded) &&
               is_number(extreme->minmaxtype);
      }
      case T_BoolExpr: {
        const auto* test = as<BoolExpr>(expression);
        return test->boolop != NOT_EXPR &&
               fold(test->args,
                    test->boolop == AND_EXPR ? interval::both_hold : interval::any_holds,
                    is_guarded, true);
      }
      case T_CaseExpr:
        return add_case(*as<CaseExpr>(expression), is_guarded);
      case T_RowCompareExpr:
        return add_row_comparison(*as<RowCompareExpr>(expression), is_guarded);
      default:
        return add_function(expression, is_guarded);
    }
  }

  // Arithmetic on a row's numerics takes microseconds, so it is bounded too where that is possible.
  bool add_slow_arithmetic(Expr* expression, bool is_guarded) {
    const bool is_slow =
        std::ranges::count(items<Expr>(arguments_of(expression)), NUMERICOID, type_of) > 0;
    if (!takes_inputs_apart_ || !is_slow || !contain_var_clause(as<Node>(expression))) return false;
    const Score before = score_;
    if (add_function(expression, is_guarded)) return true;
    score_ = before;
    return false;
  }

  bool add_input(Expr* expression, bool is_guarded) {
    const Oid type = type_of(expression);
    if (score_.input_count == Score::most_inputs || (!is_number(type) && type != BOOLOID))
      return false;
    score_.all_inputs.at(score_.input_count) = {expression, is_guarded};
    return push(Kind::input, static_cast<double>(score_.input_count++));
  }

  bool add_call(const DistanceCall& call, bool is_guarded) {
    size_t number = 0;
    while (number < score_.call_count && !equal(score_.all_calls.at(number).call, call.call))
      ++number;
    if (number == Score::most_calls) return false;
    DistanceCall& own = score_.all_calls.at(number);
    if (number == score_.call_count) {
      own = call;
      own.is_guarded = is_guarded;
      ++score_.call_count;
    }
    own.is_guarded = own.is_guarded && is_guarded;
    return push(Kind::call, static_cast<double>(number)) &&
           (!call.is_similarity ||
            apply(call.metric == Metric::cosine ? one_minus : interval::negate));
  }

  bool fold(const List* operands, Binary bound, bool guards_first, bool guards_others) {
    const std::span<Expr* const> all = items<Expr>(operands);
    return add(all[0], guards_first) && std::ranges::all_of(all.subspan(1), [&](Expr* operand) {
             return add(operand, guards_others) && apply(bound);
           });
  }

  bool add_case(const CaseExpr& choice, bool is_guarded) {
    const std::span<CaseWhen* const> arms = items<CaseWhen>(choice.args);
    return choice.arg == nullptr &&
           std::ranges::all_of(arms,
                               [&](const CaseWhen* arm) {
                                 return add(arm->expr, is_guarded || arm != arms[0]) &&
                                        add(arm->result, true);
                               }) &&
           add(choice.defresult, true) &&
           std::ranges::all_of(arms, [&](const CaseWhen* /*arm*/) { return push(Kind::choice); });
  }

  // Only the first pair is compared. If it is equal, the later ones may give false or NULL.
  bool add_row_comparison(const RowCompareExpr& test, bool is_guarded) {
    auto* left = as<Expr>(linitial(test.largs));
    auto* right = as<Expr>(linitial(test.rargs));
    const Oid operation = linitial_oid(test.opnos);
    if (operation >= FirstGenbkiObjectId || !is_number(type_of(left))) return false;
    return add(left, is_guarded) && add(right, is_guarded) &&
           apply(bound_for(binary_functions, get_opname(operation)[0] == '<' ? "<=" : ">=")) &&
           apply(Unary{[](const Interval& a) {
             return interval::either(a, {.least = 0, .most = 0, .may_be_null = true});
           }});
  }

  bool add_function(Expr* expression, bool is_guarded) {
    const std::string_view name = builtin_name(expression);
    const std::span<Expr* const> operands = items<Expr>(arguments_of(expression));
    if (name.empty() || operands.size() > 2 || !add(operands[0], is_guarded)) return false;
    const Oid from = type_of(operands[0]);
    const Oid to = type_of(expression);
    if (name == "numeric") {
      const int32 modifier = exprTypmod(as<Node>(expression));
      return (operands.size() == 1 || modifier >= 0) && add_cast_to_numeric(from, modifier);
    }
    bool is_known = name == "float4" || name == "float8";
    if (operands.size() == 2) {
      is_known = !(name == "/" && is_integer(to)) && add(operands[1], is_guarded) &&
                 apply(bound_for(binary_functions, name));
    } else if (name == "round" || name == "int2" || name == "int4" || name == "int8") {
      is_known = apply(from == NUMERICOID ? exact<::round> : exact<::rint>);
    } else if (!is_known) {
      is_known = apply(bound_for(unary_functions, name));
    }
    return is_known && (to != FLOAT4OID || apply(as_real)) && (to != INT8OID || apply(roughly)) &&
           (to != NUMERICOID || apply(as_numeric));
  }

  bool add_cast_to_numeric(Oid from, int32 modifier) {
    // The modifier's low 11 bits are the scale, which may be negative.
    const int places = (((modifier - VARHDRSZ) & 0x7ff) ^ 1024) - 1024;
    return (modifier < VARHDRSZ || (push(Kind::constant, places) && apply(to_places<::round>))) &&
           apply(from == FLOAT4OID ? as_short_numeric : as_numeric);
  }

  bool takes_inputs_apart_;
  Score score_{};
};

}  // namespace

Interval Score::at(std::span<const Interval> distances, std::span<const Interval> values) const {
  // Left uninitialised, since this runs for every row of a table.
  union Stack {
    Stack() {}  // NOLINT(modernize-use-equals-default): that would delete it
    Interval entries[most_steps];
  } stack;
  Interval* top = stack.entries;
  for (const Step& step : std::span(steps).first(step_count)) {
    switch (step.kind) {
      case Kind::call:
        *top++ = distances[static_cast<size_t>(step.value)];
        break;
      case Kind::input:
        *top++ = values[static_cast<size_t>(step.value)];
        break;
      case Kind::constant:
        *top++ = Interval::of(step.value);
        break;
      case Kind::unary:
        top[-1] = step.unary(top[-1]);
        break;
      case Kind::binary:
        --top;
        top[-1] = step.binary(top[-1], top[0]);
        break;
      case Kind::choice:
        top -= 2;
        top[-1] =
            interval::either(top[-1].may_hold() ? top[0] : Interval{},
                             top[-1].may_be_false() || top[-1].may_be_null ? top[1] : Interval{});
        break;
    }
    // Every such row raises an error, which only verifying it can show.
    if (!top[-1].has_values() && !top[-1].may_be_null) top[-1] = Interval::anything();
  }
  return stack.entries[0];
}

bool Score::prefers_near(size_t call, bool descending) const {
  std::array<Interval, most_inputs> values;
  std::ranges::transform(inputs(), values.begin(), [](const Input& input) {
    const auto* constant = as<Const>(input.expression);
    if (!IsA(constant, Const)) return Interval{type_of(input.expression) == BOOLOID ? 0.0 : 1.0, 1};
    return interval_of({constant->constvalue, constant->constisnull}, constant->consttype);
  });
  const Interval range = coded_distances(calls()[call].metric);
  std::array<Interval, most_calls> distances;
  distances.fill(Interval::of(0.5));
  const auto first_place = [&](double least) {
    distances.at(call) = {least, range.most};
    const Interval found = at(distances, values);
    return SortOrder{descending}.first_place({found.least, found.most});
  };
  // The farthest distance may be outside a function's domain.
  return first_place(range.least) < std::max(first_place(0.9), first_place(range.most));
}

std::optional<Score> as_score(Expr* expression) {
  if (!contains_distance(expression)) return {};
  // The longer program may not fit.
  const std::optional<Score> detailed = Compiler(true).compile(expression);
  return detailed ? detailed : Compiler(false).compile(expression);
}

std::optional<Threshold> threshold_of(Expr* condition) {
  if (!IsA(condition, OpExpr) || !contains_distance(condition)) return {};
  const std::string_view name = builtin_name(condition);
  if (name != "<" && name != "<=" && name != ">" && name != ">=") return {};
  const std::span<Expr* const> sides = items<Expr>(arguments_of(condition));
  const bool limit_first = !contains_distance(sides[0]);
  const std::optional<Score> score = as_score(sides[limit_first ? 1 : 0]);
  Expr* limit = sides[limit_first ? 0 : 1];
  if (!score || contains_distance(limit)) return {};
  return Threshold{*score, limit, (name[0] == '<') == limit_first};
}

bool always_evaluates(Expr* expression, const Expr* call) {
  return equal(expression, call) ||
         std::ranges::any_of(items<Expr>(arguments_of(expression)),
                             [&](Expr* argument) { return always_evaluates(argument, call); });
}

bool rejects_null(Expr* condition, const Expr* vector) {
  const auto* test = as<NullTest>(condition);
  return IsA(test, NullTest) && test->nulltesttype == IS_NOT_NULL && equal(test->arg, vector);
}

Interval interval_of(NullableDatum value, Oid type) {
  if (value.isnull) return Interval::null();
  if (type == BOOLOID) return Interval::of(DatumGetBool(value.value) ? 1 : 0);
  const Interval nearest = Interval::of(nearest_double(value.value, type));
  // A numeric may be finite far past any float8.
  if (type == NUMERICOID && std::isinf(nearest.least)) return Interval::not_null();
  return fits_double(type) ? nearest : roughly(nearest);
}

}  // namespace pgexact
