#include "extension/planner/distance_expression.h"

#include <string_view>

extern "C" {
#include <access/htup_details.h>
#include <access/transam.h>
#include <catalog/pg_language.h>
#include <catalog/pg_proc.h>
#include <catalog/pg_type.h>
#include <utils/builtins.h>
#include <utils/fmgroids.h>
#include <utils/lsyscache.h>
#include <utils/syscache.h>
}

namespace pgexact::node {
namespace {

// A distance function is known by its C symbol, which no schema, rename or ordinary user can fake.
struct Known {
  std::string_view library;
  std::string_view symbol;
  Metric metric;
  bool is_similarity;
};

constexpr Known known_functions[] = {
    {"pgexact", "pgexact_l2_distance", Metric::l2, false},
    {"pgexact", "pgexact_cosine_distance", Metric::cosine, false},
    {"pgexact", "pgexact_cosine_similarity", Metric::cosine, true},
    {"pgexact", "pgexact_negative_dot_product", Metric::inner_product, false},
    {"pgexact", "pgexact_dot_product", Metric::inner_product, true},
    {"vector", "l2_distance", Metric::l2, false},
    {"vector", "cosine_distance", Metric::cosine, false},
    {"vector", "vector_negative_inner_product", Metric::inner_product, false},
    {"vector", "inner_product", Metric::inner_product, true},
    {"vector", "halfvec_l2_distance", Metric::l2, false},
    {"vector", "halfvec_cosine_distance", Metric::cosine, false},
    {"vector", "halfvec_negative_inner_product", Metric::inner_product, false},
    {"vector", "halfvec_inner_product", Metric::inner_product, true},
};

const Known* find_known(Oid function) {
  if (function < FirstNormalObjectId) return nullptr;
  HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
  if (tuple == nullptr) return nullptr;
  const auto text_at = [&](AttrNumber column) -> std::string_view {
    bool is_null = false;
    const Datum value = SysCacheGetAttr(PROCOID, tuple, column, &is_null);
    return is_null ? "" : TextDatumGetCString(value);
  };
  const Known* found = nullptr;
  if (as<FormData_pg_proc>(GETSTRUCT(tuple))->prolang == ClanguageId) {
    const std::string_view path = text_at(Anum_pg_proc_probin);
    const std::string_view symbol = text_at(Anum_pg_proc_prosrc);
    for (const Known& known : known_functions) {
      if (known.symbol == symbol && known.library == path.substr(path.rfind('/') + 1)) {
        found = &known;
      }
    }
  }
  ReleaseSysCache(tuple);
  return found;
}

Oid function_of(Expr* expression) {
  if (IsA(expression, FuncExpr)) return as<FuncExpr>(expression)->funcid;
  if (!IsA(expression, OpExpr)) return InvalidOid;
  set_opfuncid(as<OpExpr>(expression));
  return as<OpExpr>(expression)->opfuncid;
}

void add_step(DistanceExpression& distance, char operation, double constant) {
  distance.steps[distance.step_count++] = {operation, constant};
  if (operation != '+' && constant < 0) distance.rises = !distance.rises;
}

// Adds the steps of one arithmetic operation, and returns its other operand. Null if the
// expression is not such an operation.
Expr* peel(Expr* expression, DistanceExpression& distance) {
  const Oid function = function_of(expression);
  const std::span<Expr* const> operands = items<Expr>(arguments_of(expression));
  if (function == F_FLOAT8UM) {
    add_step(distance, '*', -1);
    return operands[0];
  }
  if (function != F_FLOAT8PL && function != F_FLOAT8MI && function != F_FLOAT8MUL &&
      function != F_FLOAT8DIV) {
    return nullptr;
  }
  const bool constant_first = IsA(operands[0], Const);
  const auto* number = as<Const>(operands[constant_first ? 0 : 1]);
  if (!IsA(number, Const) || number->constisnull) return nullptr;
  const double constant = DatumGetFloat8(number->constvalue);
  if (!std::isfinite(constant)) return nullptr;
  if (function == F_FLOAT8PL || function == F_FLOAT8MI) {
    add_step(distance, '+', function == F_FLOAT8MI && !constant_first ? -constant : constant);
    if (function == F_FLOAT8MI && constant_first) add_step(distance, '*', -1);
  } else {
    if (constant == 0 || (function == F_FLOAT8DIV && constant_first)) return nullptr;
    add_step(distance, function == F_FLOAT8DIV ? '/' : '*', constant);
  }
  return operands[constant_first ? 1 : 0];
}

// -1 for < and <=, 1 for > and >=, on the float types; 0 for any other function.
int direction_of(Oid function) {
  for (const Oid less :
       {F_FLOAT8LT, F_FLOAT8LE, F_FLOAT84LT, F_FLOAT84LE, F_FLOAT48LT, F_FLOAT48LE}) {
    if (function == less) return -1;
  }
  for (const Oid greater :
       {F_FLOAT8GT, F_FLOAT8GE, F_FLOAT84GT, F_FLOAT84GE, F_FLOAT48GT, F_FLOAT48GE}) {
    if (function == greater) return 1;
  }
  return 0;
}

bool finds_distance(Node* node, void* /*context*/) {
  if (node == nullptr) return false;
  return find_known(function_of(as<Expr>(node))) != nullptr ||
         expression_tree_walker(node, compat::callback(finds_distance), nullptr);
}

}  // namespace

double DistanceExpression::at(double distance) const {
  for (size_t i = step_count; i-- > 0;) {
    const auto [operation, constant] = steps[i];
    if (operation == '+') distance += constant;
    if (operation == '*') distance *= constant;
    if (operation == '/') distance /= constant;
  }
  return distance;
}

std::optional<DistanceExpression> as_distance(Expr* expression) {
  DistanceExpression distance{};
  distance.rises = true;
  while (distance.step_count + 2 <= distance.steps.size()) {
    if (Expr* inner = peel(expression, distance)) {
      expression = inner;
      continue;
    }
    const std::span<Expr* const> arguments = items<Expr>(arguments_of(expression));
    const Known* known = arguments.size() == 2 ? find_known(function_of(expression)) : nullptr;
    if (known == nullptr) break;
    if (known->is_similarity) {
      if (known->metric == Metric::cosine) add_step(distance, '+', 1);
      add_step(distance, '*', -1);
    }
    distance.call = expression;
    distance.arguments = {arguments[0], arguments[1]};
    distance.metric = known->metric;
    return distance;
  }
  return {};
}

std::optional<Threshold> threshold_of(Expr* condition) {
  const Oid comparison = function_of(condition);
  const int direction = direction_of(comparison);
  if (direction == 0) return {};
  const std::span<Expr* const> sides = items<Expr>(arguments_of(condition));
  for (const bool limit_first : {false, true}) {
    const std::optional<DistanceExpression> distance = as_distance(sides[limit_first ? 1 : 0]);
    const bool capped = (direction < 0) != limit_first;
    if (distance && distance->rises == capped) {
      return Threshold{*distance, sides[limit_first ? 0 : 1], comparison, limit_first};
    }
  }
  return {};
}

bool contains_distance(Expr* expression) { return finds_distance(as<Node>(expression), nullptr); }

List*& arguments_of(Expr* expression) {
  static List* none = NIL;
  if (IsA(expression, FuncExpr)) return as<FuncExpr>(expression)->args;
  return IsA(expression, OpExpr) ? as<OpExpr>(expression)->args : none;
}

}  // namespace pgexact::node
