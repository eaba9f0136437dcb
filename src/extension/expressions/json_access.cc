#include "extension/expressions/json_access.h"

namespace pgexact {
namespace {

constexpr std::array<Oid, 12> accessors{
    F_JSON_OBJECT_FIELD,        F_JSON_OBJECT_FIELD_TEXT,  F_JSON_ARRAY_ELEMENT,
    F_JSON_ARRAY_ELEMENT_TEXT,  F_JSON_EXTRACT_PATH,       F_JSON_EXTRACT_PATH_TEXT,
    F_JSONB_OBJECT_FIELD,       F_JSONB_OBJECT_FIELD_TEXT, F_JSONB_ARRAY_ELEMENT,
    F_JSONB_ARRAY_ELEMENT_TEXT, F_JSONB_EXTRACT_PATH,      F_JSONB_EXTRACT_PATH_TEXT};

}  // namespace

std::optional<JsonAccess> as_json_access(Expr* expression, const List* documents) {
  check_stack_depth();
  expression = without_relabel(expression);
  const bool is_document = is_json(getBaseType(type_of(expression)));
  Expr* outer = nullptr;
  List* keys = NIL;
  if (list_member(documents, expression)) return JsonAccess{expression, NIL, false, false};
  if (std::ranges::count(accessors, function_of(expression)) > 0) {
    outer = as<Expr>(linitial(arguments_of(expression)));
    keys = list_copy_tail(arguments_of(expression), 1);
  } else if (const auto* subscript = as<SubscriptingRef>(expression);
             IsA(subscript, SubscriptingRef) && subscript->refcontainertype == JSONBOID &&
             subscript->refassgnexpr == nullptr) {
    outer = subscript->refexpr;
    keys = subscript->refupperindexpr;
  } else if (is_document && IsA(expression, CoerceViaIO) &&
             is_json(getBaseType(type_of(as<CoerceViaIO>(expression)->arg)))) {
    outer = as<CoerceViaIO>(expression)->arg;
  }
  if (outer == nullptr)
    return is_document ? std::optional(JsonAccess{expression, NIL, false, false}) : std::nullopt;
  const std::optional<JsonAccess> inner = as_json_access(outer, documents);
  if (!inner) return {};
  return JsonAccess{inner->document, list_concat_copy(inner->keys, keys), !is_document,
                    inner->is_cast || keys == NIL};
}

}  // namespace pgexact
