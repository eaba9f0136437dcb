#include "extension/index/storage/column.h"

extern "C" {
#include <utils/builtins.h>
#include <utils/lsyscache.h>
}

namespace pgexact::index {
namespace {

Metric metric_of(Relation index, size_t column) {
  if (index->rd_support[column] != InvalidOid) return Metric::maxsim;
  const Oid left = index->rd_opcintype[column];
  const Oid right = left == ANYARRAYOID ? FLOAT8ARRAYOID : left;
  for (int16 strategy = 1; strategy <= strategy_count; ++strategy) {
    const Oid found =
        pg([&] { return get_opfamily_member(index->rd_opfamily[column], left, right, strategy); });
    if (found != InvalidOid) return static_cast<Metric>(strategy - 1);
  }
  throw SqlError{ERRCODE_INVALID_OBJECT_DEFINITION, "operator class has no distance operator"};
}

Oid column_type(Relation index, size_t column) {
  return TupleDescAttr(RelationGetDescr(index), static_cast<int>(column))->atttypid;
}

std::string name_of(Oid type) {
  return pg([&] { return format_type_be(type); });
}

size_t vector_column(Relation index) {
  const std::span classes(index->rd_opcintype,
                          static_cast<size_t>(IndexRelationGetNumberOfKeyAttributes(index)));
  const auto count = std::ranges::count_if(classes, is_vector_class);
  if (count == 1)
    return static_cast<size_t>(std::ranges::find_if(classes, is_vector_class) - classes.begin());
  throw SqlError{ERRCODE_DATATYPE_MISMATCH,
                 count == 0 ? "an exact index needs a vector column"
                            : "an exact index cannot have two vector columns",
                 "",
                 count == 0
                     ? "Name an operator class after it, such as array_cosine_ops or vector_l2_ops."
                     : "Create an index for each of them."};
}

FilterType filter_type_of(Relation index, size_t column) {
  const std::optional<FilterType> type = pg([&] {
    Expr* expression = expression_of(index, column);
    return expression != nullptr ? filter_type(expression)
                                 : filter_type(column_type(index, column));
  });
  if (!type) {
    throw SqlError{
        ERRCODE_DATATYPE_MISMATCH,
        "a filter column of an exact index cannot have type " + name_of(column_type(index, column)),
        "It takes integers, floats, numeric, boolean, date, timestamp, timestamptz, strings, uuid, "
        "enums, arrays of those, json and jsonb.",
        "Index an expression of one of those types, or leave the column out: conditions on it "
        "still work."};
  }
  // ALTER COLUMN TYPE would turn an INCLUDE column of text into one of these with no rebuild.
  const bool has_own_equality =
      type->kind == FilterKind::character || type->kind == FilterKind::citext;
  if (has_own_equality &&
      std::cmp_greater_equal(column, IndexRelationGetNumberOfKeyAttributes(index))) {
    throw SqlError{ERRCODE_DATATYPE_MISMATCH,
                   "an INCLUDE column of an exact index cannot have type " +
                       name_of(column_type(index, column)),
                   "", "List the column beside the vector instead."};
  }
  return *type;
}

VectorType vector_type_of(Oid column, Metric metric) {
  const Oid element = pg([&] { return get_base_element_type(column); });
  const bool is_of_floats = element == FLOAT4OID || element == FLOAT8OID;
  if (metric == Metric::maxsim) {
    if (is_of_floats || dense_pgvector_format(element)) return {Format::array, Element::float64};
  } else if (const std::optional<VectorType> type = vector_type(column)) {
    const bool fits =
        is_of_bits(metric) ? type->format == Format::bits : type->element != Element::bit;
    if (fits && (is_of_floats || element == InvalidOid)) return *type;
  }
  throw SqlError{ERRCODE_DATATYPE_MISMATCH,
                 "cannot build an exact index on type " + name_of(column),
                 metric == Metric::maxsim
                     ? "For maxsim it takes real[], double precision[], vector[] and halfvec[]."
                     : "It takes real[], double precision[], vector, halfvec, sparsevec and bit."};
}

Columns read_columns(Relation index) {
  const size_t position = vector_column(index);
  const Metric metric = metric_of(index, position);
  const auto [format, element] = vector_type_of(column_type(index, position), metric);
  Columns columns{position,
                  format,
                  {codec_kind_for(metric, element), metric,
                   format == Format::array ? Precision::float64 : Precision::float32, 0},
                  static_cast<size_t>(IndexRelationGetNumberOfAttributes(index) - 1),
                  {},
                  0};
  if (columns.filter_count > max_filter_columns) {
    throw SqlError{ERRCODE_TOO_MANY_COLUMNS, "an exact index cannot have more than " +
                                                 std::to_string(max_filter_columns) +
                                                 " filter columns"};
  }
  for (size_t i = 0; i < columns.filter_count; ++i) {
    columns.filter_types.at(i) = filter_type_of(index, i < position ? i : i + 1);
  }
  if (columns.filter_count > 0)
    columns.value_count = columns.values_of(columns.filter_count - 1).end();
  return columns;
}

}  // namespace

Expr* expression_of(Relation index, size_t column) {
  const std::span<const AttrNumber> numbers(index->rd_index->indkey.values, column + 1);
  if (numbers.back() != 0) return nullptr;
  const auto place = static_cast<int>(std::ranges::count(numbers, 0) - 1);
  return as<Expr>(list_nth(RelationGetIndexExpressions(index), place));
}

IndexedRow Columns::row_of(const Datum* values, const bool* nulls) const {
  IndexedRow row{nulls[vector] ? std::nullopt : std::optional(values[vector]), {}};
  for (size_t i = 0; i < filter_count; ++i) {
    const size_t at = i < vector ? i : i + 1;
    const Range own = values_of(i);
    set_values(filter_types.at(i), {values[at], nulls[at]},
               std::span(row.filter_values).subspan(own.first, own.count));
  }
  return row;
}

Rows unchecked_vectors(Datum value, Format format, Metric metric) {
  return metric == Metric::maxsim ? read_matrix(value, format).rows
                                  : Rows::of(read_vector(value, format));
}

CheckedVectors read_vectors(Datum value, Format format, Metric metric) {
  const Rows rows = unchecked_vectors(value, format, metric);
  if (rows.shape.element == Element::bit) return {rows, false};
  const double largest =
      check_finite({rows.data, {rows.shape.element, rows.count * rows.shape.dims}});
  return {rows, largest == 0 && metric == Metric::cosine};
}

// Recognising pgvector's types takes a catalog scan, so the relation cache keeps the answer.
Columns columns_of(Relation index) {
  if (index->rd_amcache != nullptr) return *static_cast<const Columns*>(index->rd_amcache);
  const Columns columns = read_columns(index);
  const InContext lasting(index->rd_indexcxt);
  index->rd_amcache = new (allocate<Columns>(1)) Columns(columns);
  return columns;
}

}  // namespace pgexact::index
