#include "extension/executor/early_value.h"

#include "extension/pg/expression_safety.h"
#include "extension/types/formats.h"

extern "C" {
#include <access/htup_details.h>
#include <catalog/pg_language.h>
#include <catalog/pg_proc.h>
#include <optimizer/optimizer.h>
#include <utils/fmgroids.h>
#include <utils/lsyscache.h>
#include <utils/syscache.h>
}

namespace pgexact::node {
namespace {

bool is_time(Oid type) {
  return type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID || type == INTERVALOID;
}

bool is_pgvector(Oid type) {
  return type >= FirstNormalObjectId && entry([&] { return pgvector_format(type).has_value(); });
}

// Whether the function may hold a lock or the like when it fails, which only an abort releases.
bool may_hold_resources(Oid function, void* /*context*/) {
  if (function == F_CURRENT_SETTING_TEXT || function == F_CURRENT_SETTING_TEXT_BOOL) return false;
  HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
  if (row == nullptr) return true;
  const auto* found = reinterpret_cast<Form_pg_proc>(GETSTRUCT(row));
  const bool is_immutable = found->provolatile == PROVOLATILE_IMMUTABLE;
  const Oid language = found->prolang;
  const Oid result = found->prorettype;
  ReleaseSysCache(row);
  if (language == ClanguageId) return !is_immutable || !is_pgvector(result);
  return language != INTERNALlanguageId || (!is_immutable && !is_time(result));
}

bool has_plain_text_form(Oid type) {
  const Oid element = get_element_type(type);
  if (element != InvalidOid) type = element;
  char category = 0;
  bool preferred = false;
  get_type_category_preferred(type, &category, &preferred);
  if (type >= FirstNormalObjectId) return type_is_enum(type) || is_pgvector(type);
  return type == UUIDOID || type == JSONBOID || type == JSONOID || type == BOOLOID ||
         is_number(type) || is_time(type) || category == TYPCATEGORY_STRING;
}

bool runs_other_code(Node* node, void* context) {
  if (node == nullptr) return false;
  switch (nodeTag(node)) {
    case T_CoerceViaIO:
      if (!has_plain_text_form(exprType(node)) ||
          !has_plain_text_form(exprType(as<Node>(as<CoerceViaIO>(node)->arg))))
        return true;
      break;
    case T_FuncExpr:
    case T_OpExpr:
    case T_NullIfExpr:
    case T_ScalarArrayOpExpr:
      if (check_functions_in_node(node, may_hold_resources, nullptr)) return true;
      break;
    case T_ArrayCoerceExpr:
    case T_ArrayExpr:
    case T_BoolExpr:
    case T_CaseExpr:
    case T_CaseTestExpr:
    case T_CoalesceExpr:
    case T_Const:
    case T_List:
    case T_NullTest:
    case T_Param:
    case T_RelabelType:
    case T_SQLValueFunction:
      break;
    default:
      return true;
  }
  return expression_tree_walker(node, compat::callback(runs_other_code), context);
}

bool awaits_subquery(Node* node, void* executor) {
  if (node == nullptr) return false;
  if (IsA(node, Param)) return !is_evaluated(static_cast<EState*>(executor), as<Expr>(node));
  return expression_tree_walker(node, compat::callback(awaits_subquery), executor);
}

}  // namespace

bool EarlyValue::suits(Expr* expression) {
  return !contain_var_clause(as<Node>(expression)) && is_repeatable(as<Node>(expression));
}

std::optional<NullableDatum> EarlyValue::compute(bool is_needed) {
  if (!is_needed && pg([&] { return awaits_subquery(as<Node>(expression_), node_->state); }))
    return {};
  if (state_ == nullptr) {
    is_plain_ = pg([&] { return !runs_other_code(as<Node>(expression_), nullptr); });
    const InContext lasting(node_->state->es_query_cxt);
    state_ = pg([&] { return ExecInitExpr(expression_, node_); });
  }
  NullableDatum found{};
  const auto evaluate = [&] {
    found.value = ExecEvalExprSwitchContext(state_, node_->ps_ExprContext, &found.isnull);
  };
  if (is_needed) {
    pg(evaluate);
  } else if (!is_plain_ || !pg_attempt(evaluate)) {
    return {};
  }
  return found;
}

}  // namespace pgexact::node
