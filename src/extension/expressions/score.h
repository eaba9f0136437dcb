// What an expression proves about the distances in it.
//
// A score is such an expression, as a program that bounds its value from theirs. It covers
// arithmetic, casts, rounding, monotone functions, COALESCE, GREATEST, LEAST and CASE, and
// conditions made of comparisons, AND and OR. Whatever holds no distance is an input. A Score
// points into its expression. Only Score::at() is sure to raise no PostgreSQL error.
#pragma once

#include "extension/expressions/distance_call.h"
#include "search/interval.h"

namespace pgexact {

struct Score {
  static constexpr size_t most_calls = 4;
  static constexpr size_t most_inputs = 16;
  static constexpr size_t most_steps = 64;

  struct Input {
    Expr* expression;
    bool is_guarded;  // by a CASE or the like, so that some rows do not evaluate it
  };

  // Steps run in order, on a stack.
  struct Step {
    enum class Kind : uint8_t { call, input, constant, unary, binary, choice };

    Kind kind;
    double value;  // of a constant; or the number of a call or of an input
    Interval (*unary)(const Interval&);
    Interval (*binary)(const Interval&, const Interval&);
  };

  std::span<const DistanceCall> calls() const { return std::span(all_calls).first(call_count); }
  std::span<const Input> inputs() const { return std::span(all_inputs).first(input_count); }

  // The expression's values, given each call's distances and each input's values.
  Interval at(std::span<const Interval> distances, std::span<const Interval> values) const;

  // Whether rows that are near by this call may come before all far ones. An input that is not a
  // constant is taken to be positive. No result depends on it.
  bool prefers_near(size_t call, bool descending) const;

  std::array<DistanceCall, most_calls> all_calls;
  std::array<Input, most_inputs> all_inputs;
  std::array<Step, most_steps> steps;
  size_t call_count;
  size_t input_count;
  size_t step_count;
};

// Empty unless the expression holds a distance, and only the operations above are applied to any.
std::optional<Score> as_score(Expr* expression);

// A comparison of a score with a limit that holds no distance.
struct Threshold {
  Score score;
  Expr* limit;
  bool is_lower_limit;
};

std::optional<Threshold> threshold_of(Expr* condition);

// The parts of an OR, or else the condition alone.
inline List* alternatives_of(Expr* condition) {
  return is_orclause(condition) ? as<BoolExpr>(condition)->args : lappend(NIL, condition);
}

// Whether evaluating the expression always evaluates this call, which no CASE or the like guards.
bool always_evaluates(Expr* expression, const Expr* call);

// Whether the condition fails for every row whose vector, and so whose distance, is NULL.
bool rejects_null(Expr* condition, const Expr* vector);

// The value of a number or a boolean. It may allocate in the current memory context.
Interval interval_of(NullableDatum value, Oid type);

}  // namespace pgexact
