// Recognises distance expressions, which rise or fall with a distance, and thresholds on them.
// Results point into the given expression. Any function here may raise a PostgreSQL error.
#pragma once

#include <array>
#include <optional>

#include "extension/planner/nodes.h"
#include "vector/metric.h"

namespace pgexact::node {

// A call of one of pgexact's or pgvector's distance or similarity functions, perhaps inside
// arithmetic with constants.
struct DistanceExpression {
  struct Step {
    char operation;  // + * or /, with the constant on the right
    double constant;
  };

  Expr* call;
  std::array<Expr*, 2> arguments;
  Metric metric;
  bool rises;  // with the distance
  size_t step_count;
  std::array<Step, 8> steps;  // the outermost first

  // The expression's value at a distance. Rounding keeps order, so a bound stays a bound.
  double at(double distance) const;
};

std::optional<DistanceExpression> as_distance(Expr* expression);

// A comparison of a distance expression with a limit, which large distances fail.
struct Threshold {
  DistanceExpression distance;
  Expr* limit;
  Oid comparison;  // a function
  bool limit_first;
};

std::optional<Threshold> threshold_of(Expr* condition);

bool contains_distance(Expr* expression);

// The arguments of an operator or of a function call; NIL for any other node.
List*& arguments_of(Expr* expression);

}  // namespace pgexact::node
