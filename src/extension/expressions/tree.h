// Reads PostgreSQL's expression trees. A `const void*` here is any node, a list of them, or null.
// Any function here may raise a PostgreSQL error.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "extension/pg/query_headers.h"

namespace pgexact {

// Whether `test` holds for some node of the expression or query. A SubPlan's own plan is not part.
template <class Test>
bool any_node(const void* tree, Test test) {
  struct Walker {
    static bool visit(Node* node, void* own) {
      if (node == nullptr) return false;
      if ((*static_cast<Test*>(own))(node)) return true;
      return IsA(node, Query) ? query_tree_walker(as<Query>(node), compat::callback(visit), own, 0)
                              : expression_tree_walker(node, compat::callback(visit), own);
    }
  };
  return Walker::visit(as<Node>(tree), &test);
}

// Whether `test` holds for the clause of each of these RestrictInfos.
template <class Test>
bool all_conditions(const List* conditions, Test test) {
  return std::ranges::all_of(items<RestrictInfo>(conditions), test, &RestrictInfo::clause);
}

inline Oid type_of(const void* expression) { return exprType(as<Node>(expression)); }

inline Expr* without_relabel(Expr* expression) {
  while (IsA(expression, RelabelType)) expression = as<RelabelType>(expression)->arg;
  return expression;
}

// The function of an operator or of a function call; InvalidOid for any other node.
inline Oid function_of(Expr* expression) {
  if (IsA(expression, FuncExpr)) return as<FuncExpr>(expression)->funcid;
  if (!IsA(expression, OpExpr)) return InvalidOid;
  set_opfuncid(as<OpExpr>(expression));
  return as<OpExpr>(expression)->opfuncid;
}

// Its arguments; NIL for any other node.
inline List* arguments_of(Expr* expression) {
  if (IsA(expression, FuncExpr)) return as<FuncExpr>(expression)->args;
  return IsA(expression, OpExpr) ? as<OpExpr>(expression)->args : NIL;
}

// A table's ctid column.
inline Expr* tid_of(Index table) {
  return as<Expr>(
      makeVar(static_cast<int>(table), SelfItemPointerAttributeNumber, TIDOID, -1, InvalidOid, 0));
}

}  // namespace pgexact
