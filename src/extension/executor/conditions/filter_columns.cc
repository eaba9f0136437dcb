#include "extension/executor/conditions/filter_columns.h"

#include "extension/expressions/json_access.h"

namespace pgexact::node {
namespace {

using index::JsonPlace;

// The first format in which no row has the text of an array or an object stored as a hash.
constexpr uint32_t format_with_container_marks = 5;

// A json may repeat a key, and its functions and those of jsonb agree on which counts only at the
// top level.
void describe_key(FilterColumn& column) {
  const std::optional<JsonAccess> access = as_json_access(column.expression);
  if (!access || access->is_cast) return;
  const JsonPlace* place = &JsonPlace::root;
  for (const Const* key : items<Const>(access->keys)) {
    if (place == nullptr || !IsA(key, Const)) return;
    place = follow_key(place, {key->constvalue, key->constisnull}, key->consttype);
  }
  if (place == nullptr || !place->is_direct || place->parent == nullptr ||
      (getBaseType(type_of(access->document)) == JSONOID && place->parent->parent != nullptr))
    return;
  column.document = access->document;
  column.key = place;
}

}  // namespace

std::vector<FilterColumn> filter_columns(const List* expressions, std::optional<uint32_t> format) {
  std::vector<index::FilterType> types;
  for (Expr* expression : items<Expr>(expressions))
    types.push_back(*pg([&] { return index::filter_type(expression); }));
  std::vector<FilterColumn> columns;
  for (Expr* expression : items<Expr>(expressions)) {
    const size_t number = columns.size();
    FilterColumn& column = columns.emplace_back(
        FilterColumn{expression, types[number], index::values_of_column(types, number)});
    column.marks_containers = !format || *format >= format_with_container_marks;
    if (column.type.is_json()) column.document = without_relabel(expression);
    if (column.type.kind == index::FilterKind::json_key) pg([&] { describe_key(column); });
  }
  return columns;
}

const JsonPlace* follow_key(const JsonPlace* place, NullableDatum key, Oid type) {
  if (place == nullptr || key.isnull) return nullptr;
  if (getBaseType(type) == INT4OID) return place->in_array();
  if (get_base_element_type(type) == InvalidOid)
    return place->under(TextDatumGetCString(key.value));
  for (const NullableDatum& each : index::elements_of(key.value))
    place = follow_key(place, each, TEXTOID);
  return place;
}

}  // namespace pgexact::node
