// What a JSON document must hold to satisfy a condition, and the steps that test it on the filter
// columns of that document.
#pragma once

#include "extension/executor/conditions/filter_columns.h"
#include "extension/executor/conditions/steps.h"

namespace pgexact::node {

// One value, or all or any of some other demands. A null Demand* is one that any document may meet.
// These functions allocate in the current memory context, and may raise a PostgreSQL error.
struct Demand {
  static Demand* of(const index::JsonValue& value);
  static Demand* any_of(List* parts) { return joined(parts, true); }
  static Demand* all_of(List* parts) { return joined(parts, false); }
  // The value at that place contains this jsonb, or equals it.
  static Demand* contents(Datum jsonb, const index::JsonPlace* place);
  // The value at that place makes this jsonpath true, or else find an item. `variables` may be 0.
  static Demand* by_path(Datum path, Datum variables, const index::JsonPlace* place, bool is_match);

  index::JsonValue value;  // with no place if it has parts
  List* parts;
  bool is_either;

 private:
  static Demand* joined(List* parts, bool is_either);
};

// The columns are those of the demand's document.
Steps steps_for(const Demand* demand, std::span<const FilterColumn* const> columns);

}  // namespace pgexact::node
