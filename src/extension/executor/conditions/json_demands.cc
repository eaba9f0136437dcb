#include "extension/executor/conditions/json_demands.h"

#include <map>

extern "C" {
#include <utils/jsonpath.h>
}

namespace pgexact::node {
namespace {

using index::JsonPlace;
using index::JsonValue;

// An AND of more values than these gains nothing, and a sieve has few steps.
constexpr size_t most_required_values = 8;

// Reads a jsonpath. Under its lax rules any step may enter an array.
class PathReader {
 public:
  PathReader(const JsonPlace* root, Datum variables)
      : root_(root->in_array()), variables_(variables) {}

  // `current` is the place of @.
  Demand* condition(JsonPathItem& item, const JsonPlace* current) const {
    check_stack_depth();
    JsonPathItem left;
    JsonPathItem right;
    if (jspHasNext(&item)) return nullptr;
    if (item.type == jpiExists) {
      jspGetArg(&item, &left);
      return filters(left, current);
    }
    if (item.type != jpiAnd && item.type != jpiOr && item.type != jpiEqual) return nullptr;
    jspGetLeftArg(&item, &left);
    jspGetRightArg(&item, &right);
    if (item.type == jpiEqual) {
      Demand* found = equality(left, right, current);
      return found != nullptr ? found : equality(right, left, current);
    }
    List* both = lappend(lappend(NIL, condition(left, current)), condition(right, current));
    return item.type == jpiOr ? Demand::any_of(both) : Demand::all_of(both);
  }

  // What the filters in a path demand, if it is to find an item.
  Demand* filters(const JsonPathItem& path, const JsonPlace* current) const {
    List* demands = NIL;
    follow(path, current, demands);
    return Demand::all_of(demands);
  }

 private:
  // Null if the path has a step other than a key, a subscript or a filter.
  const JsonPlace* follow(JsonPathItem item, const JsonPlace* current, List*& demands) const {
    if (item.type != jpiRoot && item.type != jpiCurrent) return nullptr;
    const JsonPlace* place = item.type == jpiRoot ? root_ : current;
    for (JsonPathItem next; place != nullptr && jspGetNext(&item, &next); item = next) {
      if (next.type == jpiKey) {
        place = place->under(jspGetString(&next, nullptr));
      } else if (next.type == jpiFilter) {
        JsonPathItem test;
        jspGetArg(&next, &test);
        demands = lappend(demands, condition(test, place));
      } else if (next.type != jpiAnyArray && next.type != jpiIndexArray) {
        return nullptr;
      }
    }
    return place;
  }

  Demand* equality(const JsonPathItem& path, JsonPathItem& other, const JsonPlace* current) const {
    List* ignored = NIL;
    const JsonPlace* place = jspHasNext(&other) ? nullptr : follow(path, current, ignored);
    switch (place != nullptr ? other.type : jpiRoot) {
      case jpiString:
        return Demand::of({place, jspGetString(&other, nullptr), true});
      case jpiNumeric:
        return Demand::of({place, numeric_normalize(jspGetNumeric(&other)), false});
      case jpiBool:
        return Demand::of({place, jspGetBool(&other) ? "true" : "false", true});
      case jpiNull:
        return Demand::of({place, "null", false});
      case jpiVariable:
        return variable(jspGetString(&other, nullptr), place);
      default:
        return nullptr;
    }
  }

  Demand* variable(const char* name, const JsonPlace* place) const {
    Jsonb* all = variables_ != 0 ? DatumGetJsonbP(variables_) : nullptr;
    if (all == nullptr || !JB_ROOT_IS_OBJECT(all)) return nullptr;
    JsonbValue* own =
        getKeyJsonValueFromContainer(&all->root, name, static_cast<int>(strlen(name)), nullptr);
    if (own == nullptr || !IsAJsonbScalar(own)) return nullptr;
    return Demand::contents(PointerGetDatum(JsonbValueToJsonb(own)), place);
  }

  const JsonPlace* root_;
  Datum variables_;
};

// The words of the steps that keep any of some values, by their kind and column.
class Alternatives {
 public:
  explicit Alternatives(std::span<const FilterColumn* const> columns) : columns_(columns) {}

  // False if no column can tell. A key's own column is exact, so it is preferred.
  bool add(const JsonValue& value) {
    const FilterColumn* whole = nullptr;
    const FilterColumn* own = nullptr;
    for (const FilterColumn* column : columns_) {
      if (column->key == nullptr) whole = column;
      if (column->key != nullptr && value.is_exact && column->key->has_same_keys(*value.place))
        own = column;
    }
    const uint64_t stored = index::json_key_value(value.text);
    if (own != nullptr && value.place->is_direct && stored != index::container_value) {
      add_points(*own, {stored});
    } else if (whole != nullptr) {
      const auto [word, bits] = index::signature_bits(value, whole->values.count);
      words_[{sieve_bits, whole->values.first + word}].push_back(bits);
    } else if (own != nullptr && own->marks_containers) {
      // The key may hold an array with the value, or lie in an array, where ->> gives NULL.
      add_points(*own, {stored, index::container_value, index::null_value});
    } else {
      return false;
    }
    return true;
  }

  Steps steps() const {
    Steps all = Steps::decided(false);
    for (const auto& [step, words] : words_) {
      const auto [kind, column] = step;
      all.join(kind == sieve_bits ? Steps::one(kind, column, words) : Steps::within(column, words),
               true);
    }
    return all;
  }

 private:
  void add_points(const FilterColumn& column, std::initializer_list<uint64_t> points) {
    std::vector<uint64_t>& ends = words_[{sieve_ranges, column.values.first}];
    for (const uint64_t point : points) ends.insert(ends.end(), 2, point);
  }

  std::span<const FilterColumn* const> columns_;
  std::map<std::pair<uint32_t, size_t>, std::vector<uint64_t>> words_;
};

}  // namespace

Demand* Demand::of(const JsonValue& value) {
  return new (palloc(sizeof(Demand))) Demand{value, NIL, false};
}

Demand* Demand::joined(List* parts, bool is_either) {
  if (parts == NIL && !is_either) return nullptr;
  if (list_length(parts) == 1) return as<Demand>(linitial(parts));
  return new (palloc(sizeof(Demand))) Demand{{}, parts, is_either};
}

Demand* Demand::contents(Datum jsonb, const JsonPlace* place) {
  List* parts = NIL;
  for (const JsonValue* value :
       items<JsonValue>(index::json_values(jsonb, JSONBOID, place, false).value_or(NIL)))
    parts = lappend(parts, of(*value));
  return all_of(parts);
}

Demand* Demand::by_path(Datum path, Datum variables, const JsonPlace* place, bool is_match) {
  JsonPathItem item;
  jspInit(&item, DatumGetJsonPathP(path));
  const PathReader reader(place, variables);
  return is_match ? reader.condition(item, nullptr) : reader.filters(item, nullptr);
}

Steps steps_for(const Demand* demand, std::span<const FilterColumn* const> columns) {
  if (demand == nullptr) return {};
  pg([] { check_stack_depth(); });
  Alternatives values(columns);
  if (demand->value.place != nullptr) return values.add(demand->value) ? values.steps() : Steps{};
  Steps all = Steps::decided(!demand->is_either);
  for (const Demand* part : items<Demand>(demand->parts)) {
    if (!demand->is_either && all.sieve.steps.size() >= 2 * most_required_values) break;
    const bool is_added = demand->is_either && part != nullptr && part->value.place != nullptr &&
                          values.add(part->value);
    if (!is_added) all.join(steps_for(part, columns), demand->is_either);
  }
  if (demand->is_either) all.join(values.steps(), true);
  return all;
}

}  // namespace pgexact::node
