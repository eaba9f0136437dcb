// Recognises the spellings of a value inside a json or jsonb document: ->, ->>, #>, #>>, subscripts
// and the functions behind them. Any function here may raise a PostgreSQL error.
#pragma once

#include "extension/expressions/tree.h"

namespace pgexact {

inline bool is_json(Oid type) { return type == JSONOID || type == JSONBOID; }

struct JsonAccess {
  Expr* document;
  // From the outermost: a text for a key, an integer for an array's element, or a text[] for
  // several keys.
  List* keys;
  bool is_text;  // the result is the value's text, as for ->>
  bool is_cast;  // between json and jsonb, on the way
};

// Empty unless the expression is JSON, or the text of a part of it. One of the `documents` is not
// taken apart.
std::optional<JsonAccess> as_json_access(Expr* expression, const List* documents = NIL);

}  // namespace pgexact
