// The signature of a JSON document: a few words, with some bits of one word set for each of the
// document's values and the keys that lead to it.
//
// Whatever SQL may hold equal sets the same bits. So arrays on the way are ignored, as are keys
// that may be an array's subscripts, and 7, 7.0 and "7" are one value. All of this is part of the
// page format, so it must not change. Any function here may raise a PostgreSQL error, and allocates
// in the current memory context.
#pragma once

#include "extension/index/storage/filter_values.h"

namespace pgexact::index {

// Empty unless the whole text spells a number.
std::optional<double> number_in(const char* text);

// The keys that lead to a value.
struct JsonPlace {
  static const JsonPlace root;

  const JsonPlace* under(const char* key) const;
  const JsonPlace* in_array() const;
  bool has_same_keys(const JsonPlace& other) const;

  const JsonPlace* parent;  // null for the root
  const char* key;
  uint64_t hash;
  bool is_direct;  // no array may lie on the way
};

struct JsonValue {
  // Texts that stand for any object, and for any number that is spelled like 1_000 or 0b11.
  static constexpr const char* object = "{";
  static constexpr const char* odd_number = "_";

  const JsonPlace* place;
  const char* text;
  bool is_exact;  // ->> on the stored document gives this very text
};

// The JsonValues of a json or jsonb document that lies at this place: its scalars, and its objects
// if they are wanted. Empty if a string has no equivalent in the database's encoding.
std::optional<List*> json_values(Datum document, Oid type, const JsonPlace* place,
                                 bool with_objects);

struct JsonBits {
  size_t word;
  uint64_t bits;
};
JsonBits signature_bits(const JsonValue& value, size_t words);

// Unlike the others, it throws C++ exceptions only.
void sign_json(Datum document, Oid type, std::span<uint64_t> words);

}  // namespace pgexact::index
