// Tells which expressions run none of the user's code.
#include "extension/expressions/early_evaluation.h"
#include "extension/types/formats.h"

namespace pgexact {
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
  return type == UUIDOID || type == JSONBOID || type == JSONOID || type == JSONPATHOID ||
         type == BOOLOID || is_number(type) || is_time(type) || category == TYPCATEGORY_STRING;
}

// Of the node itself, without its arguments.
bool runs_other_code(Node* node) {
  switch (nodeTag(node)) {
    case T_CoerceViaIO:
      return !has_plain_text_form(type_of(node)) ||
             !has_plain_text_form(type_of(as<CoerceViaIO>(node)->arg));
    case T_FuncExpr:
    case T_OpExpr:
    case T_NullIfExpr:
    case T_ScalarArrayOpExpr:
      return check_functions_in_node(node, may_hold_resources, nullptr);
    case T_MinMaxExpr:
      return !is_number(type_of(node)) && !is_time(type_of(node));
    case T_SubscriptingRef:
      return !type_is_array(as<SubscriptingRef>(node)->refcontainertype);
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
      return false;
    default:
      return true;
  }
}

}  // namespace

bool is_plain_code(const void* expression) { return !any_node(expression, runs_other_code); }

}  // namespace pgexact
