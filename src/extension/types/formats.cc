#include "extension/types/formats.h"

#include <cstring>

extern "C" {
#include <access/htup_details.h>
#include <access/transam.h>
#include <catalog/dependency.h>
#include <catalog/pg_type.h>
#include <commands/extension.h>
#include <utils/lsyscache.h>
#include <utils/syscache.h>
}

namespace pgexact {

Oid base_type(Oid type) {
  return pg([&] { return getBaseType(type); });
}

// pgvector may be in any schema, and another type may have the same name.
std::optional<Format> pgvector_format(Oid type) {
  return pg([&]() -> std::optional<Format> {
    const Oid extension = getExtensionOfObject(TypeRelationId, type);
    if (extension == InvalidOid || extension != get_extension_oid("vector", true)) return {};
    HeapTuple tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));
    if (tuple == nullptr) return {};
    const NameData name = reinterpret_cast<Form_pg_type>(GETSTRUCT(tuple))->typname;
    ReleaseSysCache(tuple);
    if (strcmp(name.data, "vector") == 0) return Format::vector;
    if (strcmp(name.data, "halfvec") == 0) return Format::halfvec;
    if (strcmp(name.data, "sparsevec") == 0) return Format::sparsevec;
    return {};
  });
}

std::optional<Format> dense_pgvector_format(Oid type) {
  const std::optional<Format> format = pgvector_format(type);
  return format == Format::sparsevec ? std::nullopt : format;
}

std::optional<VectorType> vector_type(Oid type) {
  type = base_type(type);
  if (type == BITOID || type == VARBITOID) return VectorType{Format::bits, Element::bit};
  if (type == BYTEAOID) return VectorType{Format::bytea, Element::bit};
  if (is_integer(type)) return VectorType{Format::integer, Element::bit};
  const Oid element = pg([&] { return get_element_type(type); });
  if (element != InvalidOid) {
    const Oid number = base_type(element);
    if (!is_number(number)) return {};
    return VectorType{Format::array, number == FLOAT4OID ? Element::float32 : Element::float64};
  }
  const std::optional<Format> format = pgvector_format(type);
  if (!format) return {};
  return VectorType{*format, format == Format::sparsevec ? Element::sparse : Element::float32};
}

ArgumentFormats find_argument_formats(FmgrInfo* function) {
  Oid* types = nullptr;
  int count = 0;
  pg([&] { get_func_signature(function->fn_oid, &types, &count); });
  const auto format = [&](int i) {
    if (i >= count || types[i] < FirstNormalObjectId) {
      return i < count && types[i] == TEXTOID ? Format::text : Format::array;
    }
    return dense_pgvector_format(types[i]).value_or(Format::array);
  };
  const ArgumentFormats formats{format(0), format(1)};
  const InContext lasting(function->fn_mcxt);
  function->fn_extra = new (allocate<ArgumentFormats>(1)) ArgumentFormats(formats);
  return formats;
}

}  // namespace pgexact
