#include "extension/functions/jobs/keys.h"

extern "C" {
#include <catalog/pg_collation.h>
#include <catalog/pg_type.h>
#include <mb/pg_wchar.h>
#include <parser/parse_coerce.h>
#include <utils/array.h>
#include <utils/builtins.h>
#include <utils/datum.h>
#include <utils/lsyscache.h>
#include <utils/typcache.h>
}

namespace pgexact {
namespace {

// 0 for a type that is not an integer.
int integer_bytes(Oid type) {
  if (type == INT2OID) return 2;
  if (type == INT4OID) return 4;
  return type == INT8OID ? 8 : 0;
}

FmgrInfo* comparison_for(Oid type) {
  TypeCacheEntry* cached = pg([&] { return lookup_type_cache(type, TYPECACHE_CMP_PROC_FINFO); });
  if (cached->cmp_proc_finfo.fn_oid == InvalidOid) {
    throw SqlError{ERRCODE_UNDEFINED_FUNCTION, std::string("cannot compare keys of type ") +
                                                   pg([&] { return format_type_be(type); })};
  }
  return &cached->cmp_proc_finfo;
}

}  // namespace

KeyType::KeyType(Oid type) : oid_(type), base_(pg([&] { return getBaseType(type); })) {
  pg([&] { get_typlenbyvalalign(type, &length_, &by_value_, &alignment_); });
}

bool KeyType::is_integer() const { return integer_bytes(base_) > 0; }

bool KeyType::accepts(Oid column_type) const {
  if (column_type == oid_) return true;
  if (oid_ != base_) return false;  // nothing here would check the domain's constraints
  const Oid column = pg([&] { return getBaseType(column_type); });
  // A Datum holds every integer sign-extended, so a narrower one needs no conversion.
  if (is_integer()) return integer_bytes(column) > 0 && integer_bytes(column) <= length_;
  return pg([&] { return IsBinaryCoercible(column, oid_); });
}

Datum KeyType::copy(Datum key, MemoryContext context) const {
  if (by_value_) return key;
  const InContext lasting(context);
  return pg([&] {
    return length_ == -1 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(key))
                         : datumCopy(key, false, length_);
  });
}

Datum KeyType::make_array(std::span<Datum> keys) const {
  const auto count = static_cast<int>(std::min<size_t>(keys.size(), INT32_MAX));
  return PointerGetDatum(pg(
      [&] { return construct_array(keys.data(), count, oid_, length_, by_value_, alignment_); }));
}

std::string KeyType::show(Datum key) const {
  constexpr int longest = 200;
  const char* text = pg([&] {
    Oid output = InvalidOid;
    bool is_varlena = false;
    getTypeOutputInfo(oid_, &output, &is_varlena);
    return OidOutputFunctionCall(output, key);
  });
  const int length = static_cast<int>(strlen(text));
  const int kept = pg([&] { return pg_mbcliplen(text, length, longest); });
  return std::string(text, static_cast<size_t>(kept)) + (kept < length ? "..." : "");
}

KeyOrder::KeyOrder(const KeyType& type, Oid collation)
    : compare_(comparison_for(type.oid())),
      collation_(collation != InvalidOid ? collation : DEFAULT_COLLATION_OID) {}

bool KeyOrder::operator()(Datum a, Datum b) const {
  return DatumGetInt32(pg([&] { return FunctionCall2Coll(compare_, collation_, a, b); })) < 0;
}

// Only equality matters, on which all deterministic collations agree, and "C" is the quickest.
KeyTags::KeyTags(const KeyType& type)
    : is_integer_(type.is_integer()),
      order_(type, C_COLLATION_OID),
      hash_(&pg([&] {
               return lookup_type_cache(type.oid(), TYPECACHE_HASH_PROC_FINFO);
             })->hash_proc_finfo),
      keys_(type) {
  if (hash_->fn_oid == InvalidOid) hash_ = nullptr;
}

int64_t KeyTags::look_up(Datum key) {
  const uint32 hash = hash_ == nullptr ? 0 : DatumGetUInt32(pg([&] {
    return FunctionCall1Coll(hash_, C_COLLATION_OID, key);
  }));
  auto& alike = tags_.try_emplace(hash, order_).first->second;
  if (const auto found = alike.find(key); found != alike.end()) return found->second;
  keys_.add(key);
  return alike.emplace(keys_[keys_.size() - 1], keys_.size() - 1).first->second;
}

}  // namespace pgexact
