#include "extension/planner/plain_code.h"

#include "extension/planner/distance_call.h"
#include "extension/types/formats.h"

extern "C" {
#include <access/htup_details.h>
#include <catalog/pg_language.h>
#include <catalog/pg_proc.h>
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
  if (language == ClanguageId)
    return !is_immutable || !(is_pgvector(result) || is_of_pgexact(function));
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
    case T_MinMaxExpr:
      if (!is_number(exprType(node)) && !is_time(exprType(node))) return true;
      break;
    case T_SubscriptingRef:
      if (!type_is_array(as<SubscriptingRef>(node)->refcontainertype)) return true;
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
    case T_Var:
      break;
    default:
      return true;
  }
  return expression_tree_walker(node, compat::callback(runs_other_code), context);
}

}  // namespace

bool is_plain_code(Expr* expression) { return !runs_other_code(as<Node>(expression), nullptr); }

}  // namespace pgexact::node
