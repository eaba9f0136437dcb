// An index's filter columns, as a scan node's conditions see them.
#pragma once

#include "extension/index/storage/json_signature.h"
#include "extension/pg/query_headers.h"

namespace pgexact::node {

struct FilterColumn {
  Expr* expression;
  index::FilterType type;
  Range values{};  // which of a slot's values are the column's

  // For JSON, or the text of a key in it: the whole document. Otherwise null.
  Expr* document = nullptr;
  const index::JsonPlace* key = nullptr;  // null for the whole document
  bool marks_containers = false;          // every row has FilterKind::json_key's own value
};

// The expressions must have filter types. `format` is the version of the index's format, or empty
// for a new index. What it allocates lives in the current memory context.
std::vector<FilterColumn> filter_columns(const List* expressions,
                                         std::optional<uint32_t> format = {});

// The place that one of JsonAccess::keys leads to from another; null for a NULL key. It may raise a
// PostgreSQL error.
const index::JsonPlace* follow_key(const index::JsonPlace* place, NullableDatum key, Oid type);

}  // namespace pgexact::node
