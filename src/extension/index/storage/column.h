// What an index's definition says about its columns. It comes from the catalogs and never from the
// index's pages, so it is available before a build. An unsuitable definition throws SqlError.
#pragma once

#include "codec/codec.h"
#include "extension/index/storage/filter_values.h"
#include "extension/types/values.h"
#include "format/pages.h"

extern "C" {
#include <catalog/pg_type.h>
}

namespace pgexact::index {

// An operator's strategy number is its Metric plus one.
inline constexpr uint16 strategy_count = static_cast<uint16>(Metric::jaccard) + 1;
// The number of the function that marks an operator class for maxsim, which has no operator.
inline constexpr uint16 maxsim_function = 1;

// The default operator class takes any type, and marks a filter column.
inline bool is_vector_class(Oid input_type) { return input_type != ANYELEMENTOID; }

// One row, as the index takes it.
struct IndexedRow {
  std::optional<Datum> vector;  // empty for NULL
  std::array<uint64_t, max_filter_columns> filter_values;
};

struct Columns {
  // From the values that PostgreSQL passes to an access method.
  IndexedRow row_of(const Datum* values, const bool* nulls) const;

  // Throws DamagedPage unless the metapage's count of a slot's values agrees.
  void check_values(size_t stored) const {
    if (stored != value_count)
      throw format::DamagedPage(format::meta_block, "It has other columns than the index.");
  }
  // Which of a slot's values belong to that filter column.
  Range values_of(size_t number) const {
    return values_of_column(std::span(filter_types).first(filter_count), number);
  }

  size_t vector;  // its position; the other columns are the filter columns, in order
  Format format;
  CodecSpec codec;  // with no dimensions yet
  size_t filter_count;
  std::array<FilterType, max_filter_columns> filter_types;
  size_t value_count;  // of a slot, for all of them
};

// Null for a plain column of the table. It may raise a PostgreSQL error.
Expr* expression_of(Relation index, size_t column);

// A row's value or a query, which is one vector unless the metric is maxsim.
struct CheckedVectors {
  Rows rows;
  bool has_no_distance;  // a zero vector under cosine
};
CheckedVectors read_vectors(Datum value, Format format, Metric metric);
// The same rows, for a value whose elements were checked before.
Rows unchecked_vectors(Datum value, Format format, Metric metric);

// Raises 42804 unless there is one vector column, and the others suit a sieve.
Columns columns_of(Relation index);

}  // namespace pgexact::index
