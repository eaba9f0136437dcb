#include "extension/index/storage/json_signature.h"

#include "extension/pg/boundary.h"

extern "C" {
#include <catalog/pg_type.h>
#include <utils/builtins.h>
#include <utils/jsonb.h>
}

namespace pgexact::index {
namespace {

// This many suit about 15 values in four words.
constexpr int bits_per_value = 5;
constexpr const char* spaces = " \t\n\v\f\r";

template <class T>
T* copy_of(const T& value) {
  return new (palloc(sizeof value)) T(value);
}

// Whether it may be one of the spellings that a cast to a number takes, and strtod() does not.
bool is_odd_number(const char* text) {
  text += strspn(text, spaces);
  text += strspn(text, "+-");
  const char* end = text + strspn(text, "0123456789abcdefABCDEFxXoO_.+- \t\n\v\f\r");
  return *end == 0 && (strchr(text, '_') != nullptr || pg_strncasecmp(text, "0b", 2) == 0 ||
                       pg_strncasecmp(text, "0o", 2) == 0);
}

// The state of PostgreSQL's parser of JSON text.
struct Walk {
  const JsonPlace* here() const { return as<JsonPlace>(llast(places)); }
  void enter(const JsonPlace* place) { places = lappend(places, as<JsonPlace>(place)); }
  void leave() { places = list_delete_last(places); }
  void add(const char* text, bool is_exact) {
    values = lappend(values, copy_of(JsonValue{here(), text, is_exact}));
  }

  List* places = NIL;
  List* values = NIL;
};

// The parser's callbacks return nothing before version 16, and from then on 0 for success.
using Result = decltype(JsonSemAction{}.object_start(nullptr));

template <auto action, class... Arguments>
Result on_event(void* walk, Arguments... arguments) {
  action(*static_cast<Walk*>(walk), arguments...);
  return Result();
}

void start_object(Walk& walk) { walk.add(JsonValue::object, true); }
void start_array(Walk& walk) { walk.enter(walk.here()->in_array()); }
void end_array(Walk& walk) { walk.leave(); }
void start_field(Walk& walk, char* key, bool /*is_null*/) { walk.enter(walk.here()->under(key)); }
void end_field(Walk& walk, char* /*key*/, bool /*is_null*/) { walk.leave(); }
void add_scalar(Walk& walk, char* text, JsonTokenType type) {
  walk.add(text, type != JSON_TOKEN_NUMBER && type != JSON_TOKEN_NULL);
}

}  // namespace

std::optional<double> number_in(const char* text) {
  char* end = nullptr;
  const double number = strtod(text, &end);
  return end != text && end[strspn(end, spaces)] == 0 ? std::optional(number) : std::nullopt;
}

const JsonPlace JsonPlace::root{nullptr, "", 0, true};

const JsonPlace* JsonPlace::under(const char* own_key) const {
  const bool may_be_subscript = number_in(own_key).has_value();
  return copy_of(JsonPlace{this, own_key,
                           may_be_subscript ? hash : scrambled(hash + hashed_value(own_key)),
                           is_direct && !may_be_subscript});
}

const JsonPlace* JsonPlace::in_array() const {
  return is_direct ? copy_of(JsonPlace{parent, key, hash, false}) : this;
}

bool JsonPlace::has_same_keys(const JsonPlace& other) const {
  if (parent == nullptr || other.parent == nullptr) return parent == other.parent;
  return strcmp(key, other.key) == 0 && parent->has_same_keys(*other.parent);
}

// A jsonb goes by way of its text, so that one parser serves both types.
std::optional<List*> json_values(Datum document, Oid type, const JsonPlace* place,
                                 bool with_objects) {
  char* json = type == JSONOID ? TextDatumGetCString(document)
                               : JsonbToCString(nullptr, &DatumGetJsonbP(document)->root, -1);
  Walk walk;
  walk.enter(place);
  JsonSemAction actions{};
  actions.semstate = &walk;
  if (with_objects) actions.object_start = on_event<start_object>;
  actions.array_start = on_event<start_array>;
  actions.array_end = on_event<end_array>;
  actions.object_field_start = on_event<start_field>;
  actions.object_field_end = on_event<end_field>;
  actions.scalar = on_event<add_scalar>;
  if (pg_parse_json(compat::json_lexer(json), &actions) != JSON_SUCCESS) return {};
  return walk.values;
}

JsonBits signature_bits(const JsonValue& value, size_t words) {
  // Nearly every document is an object, so that takes only the one bit that no other value sets.
  if (value.place->hash == JsonPlace::root.hash && strcmp(value.text, JsonValue::object) == 0)
    return {0, least_value | 1};
  const std::optional<double> number = number_in(value.text);
  uint64_t hash =
      scrambled(value.place->hash + (number ? float_value(*number) : hashed_value(value.text)));
  uint64_t bits = least_value;
  for (int i = 0; i < bits_per_value; ++i, hash /= 62) bits |= uint64_t{4} << hash % 62;
  return {hash % words, bits};
}

void sign_json(Datum document, Oid type, std::span<uint64_t> words) {
  const Datum plain = pg([&] { return PointerGetDatum(PG_DETOAST_DATUM(document)); });
  std::optional<List*> values;
  // A document that cannot be read may hold anything.
  pg_attempt([&] { values = json_values(plain, type, &JsonPlace::root, true); });
  std::ranges::fill(words, values ? least_value : UINT64_MAX);
  const auto add = [&](const JsonValue& value) {
    const auto [word, bits] = signature_bits(value, words.size());
    words[word] |= bits;
  };
  for (const JsonValue* value : items<JsonValue>(values.value_or(NIL))) {
    add(*value);
    if (is_odd_number(value->text)) add({value->place, JsonValue::odd_number, false});
  }
}

}  // namespace pgexact::index
