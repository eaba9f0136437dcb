#include "extension/executor/conditions/missing_columns.h"

#include "extension/executor/conditions/column_tests.h"

namespace pgexact::node {
namespace {

bool can_be_indexed(Node* part) {
  const auto needs_context = [](Node* node) {
    return IsA(node, Param) || IsA(node, SubPlan) || IsA(node, CaseTestExpr);
  };
  return !IsA(part, List) && !IsA(part, CaseWhen) && !any_node(part, needs_context) &&
         contain_var_clause(part) && !contain_mutable_functions(part) &&
         index::filter_type(as<Expr>(part));
}

}  // namespace

// It tries the condition's columns, then its other parts, and then the condition as a boolean.
List* missing_columns(Expr* condition, PlanState& node) {
  std::array<List*, 3> choices{};
  pg([&] {
    any_node(condition, [&](Node* part) {
      if (!can_be_indexed(part)) return false;
      if (IsA(part, Var)) choices[0] = lappend(choices[0], part);
      if (type_of(part) != BOOLOID || IsA(part, Var)) choices[1] = lappend(choices[1], part);
      choices[2] = lappend(choices[2], part);
      return false;
    });
  });
  for (const List* expressions : choices) {
    const std::vector<FilterColumn> columns = filter_columns(expressions);
    std::vector<std::unique_ptr<Keys>> keys;
    const ColumnTest test(condition, {node, columns, keys});
    List* needed = NIL;
    if (test.tests_a_column()) pg([&] { test.list_columns(needed); });
    if (needed != NIL) return needed;
  }
  return NIL;
}

}  // namespace pgexact::node
