#include "extension/index/storage/column.h"

extern "C" {
#include <catalog/pg_type.h>
#include <utils/builtins.h>
#include <utils/lsyscache.h>
}

namespace pgexact::index {
namespace {

Metric metric_of(Relation index) {
  const Oid left = index->rd_opcintype[0];
  const Oid right = left == ANYARRAYOID ? FLOAT8ARRAYOID : left;
  for (int16 strategy = 1; strategy <= strategy_count; ++strategy) {
    const Oid found =
        pg([&] { return get_opfamily_member(index->rd_opfamily[0], left, right, strategy); });
    if (found != InvalidOid) return static_cast<Metric>(strategy - 1);
  }
  throw SqlError{ERRCODE_INVALID_OBJECT_DEFINITION, "operator class has no distance operator"};
}

}  // namespace

CodecSpec codec_for(Relation index) {
  const Oid column = TupleDescAttr(RelationGetDescr(index), 0)->atttypid;
  const std::optional<VectorType> type = vector_type(column);
  const Oid element = pg([&] { return get_base_element_type(column); });
  if (!type || (element != InvalidOid && element != FLOAT4OID && element != FLOAT8OID)) {
    throw SqlError{ERRCODE_DATATYPE_MISMATCH,
                   std::string("cannot build an exact index on type ") +
                       pg([&] { return format_type_be(column); }),
                   "It takes real[], double precision[], vector and halfvec."};
  }
  return {CodecKind::int8, metric_of(index),
          type->format == Format::array ? Precision::float64 : Precision::float32, 0};
}

Format format_of(Relation index) {
  if (index->rd_opcintype[0] == ANYARRAYOID) return Format::array;
  // Recognising pgvector's types takes a catalog scan, so the relation cache keeps the answer.
  if (index->rd_amcache == nullptr) {
    const std::optional<VectorType> type = vector_type(index->rd_opcintype[0]);
    if (!type)
      throw SqlError{ERRCODE_INVALID_OBJECT_DEFINITION, "operator class is not for a vector type"};
    const InContext lasting(index->rd_indexcxt);
    index->rd_amcache = new (allocate<Format>(1)) Format(type->format);
  }
  return *static_cast<const Format*>(index->rd_amcache);
}

}  // namespace pgexact::index
