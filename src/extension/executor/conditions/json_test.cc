#include "extension/executor/conditions/json_test.h"

#include "extension/expressions/json_access.h"
#include "extension/pg/numbers.h"

namespace pgexact::node {
namespace {

using index::JsonPlace;
using index::JsonValue;
using Claim = JsonTest::Claim;
using Count = JsonTest::Count;

struct Call {
  Expr* subject;
  List* others;
  Claim claim;
  Count count;
};

struct JsonFunction {
  Oid function;
  Claim claim;
  Count count = Count::one;
};
constexpr JsonFunction json_functions[] = {
    {F_JSONB_EQ, Claim::equals},
    {F_TEXTEQ, Claim::equals_text},
    {F_JSONB_CONTAINS, Claim::contains},
    {F_JSONB_EXISTS, Claim::has_key},
    {F_JSONB_EXISTS_ANY, Claim::has_key, Count::any},
    {F_JSONB_EXISTS_ALL, Claim::has_key, Count::all},
    {F_JSONB_PATH_MATCH, Claim::matches},
    {F_JSONB_PATH_MATCH_TZ, Claim::matches},
    {F_JSONB_PATH_MATCH_OPR, Claim::matches},
    {F_JSONB_PATH_EXISTS, Claim::finds},
    {F_JSONB_PATH_EXISTS_TZ, Claim::finds},
    {F_JSONB_PATH_EXISTS_OPR, Claim::finds},
};

// A cast of a text to real rounds it, so that unlike numbers become equal.
bool compares_text_as_number(Expr* subject, Oid operation) {
  const Oid type = type_of(subject);
  return IsA(subject, CoerceViaIO) && is_number(type) && type != FLOAT4OID &&
         get_op_opfamily_strategy(operation,
                                  lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf) ==
             BTEqualStrategyNumber;
}

// The condition as a function of the table's side and of some others.
std::optional<Call> as_call(Expr* condition) {
  const auto* list = as<ScalarArrayOpExpr>(condition);
  const bool is_list = IsA(list, ScalarArrayOpExpr);
  List* arguments = is_list ? list->args : arguments_of(condition);
  if (list_length(arguments) < 2 || (is_list && !list->useOr)) return {};
  Oid operation = is_list ? list->opno : InvalidOid;
  if (IsA(condition, OpExpr)) operation = as<OpExpr>(condition)->opno;
  if (IsA(condition, OpExpr) && !contain_var_clause(as<Node>(linitial(arguments)))) {
    operation = get_commutator(operation);
    arguments = lappend(lappend(NIL, lsecond(arguments)), linitial(arguments));
  }
  const Oid function = IsA(condition, FuncExpr) ? function_of(condition) : get_opcode(operation);
  Call call{as<Expr>(linitial(arguments)), list_copy_tail(arguments, 1), Claim::equals_number,
            is_list ? Count::any : Count::one};
  if (compares_text_as_number(call.subject, operation)) {
    call.subject = as<CoerceViaIO>(call.subject)->arg;
    return call;
  }
  const JsonFunction* known = std::ranges::find(json_functions, function, &JsonFunction::function);
  if (known == std::end(json_functions) || (is_list && known->count != Count::one) ||
      (function == F_TEXTEQ && !compares_bytes(exprInputCollation(as<Node>(condition)))))
    return {};
  call.claim = known->claim;
  if (!is_list) call.count = known->count;
  return call;
}

}  // namespace

std::optional<JsonTest> JsonTest::of(Expr* condition, std::span<const FilterColumn> columns,
                                     PlanState& node) {
  std::optional<Call> call;
  std::optional<JsonAccess> access;
  pg([&] {
    List* documents = NIL;
    for (const FilterColumn& column : columns) {
      if (column.document != nullptr) documents = lappend(documents, column.document);
    }
    if (documents != NIL) call = as_call(condition);
    if (call) access = as_json_access(call->subject, documents);
    if (access && !EarlyValue::suits(as<Expr>(list_concat_copy(access->keys, call->others))))
      access.reset();
  });
  const bool takes_text =
      call && (call->claim == Claim::equals_text || call->claim == Claim::equals_number);
  if (!access || access->is_text != takes_text) return {};

  JsonTest test;
  for (const FilterColumn& column : columns) {
    if (!pg([&] { return equal(column.document, access->document); })) continue;
    test.columns_.insert(column.key == nullptr ? test.columns_.begin() : test.columns_.end(),
                         &column);
  }
  if (test.columns_.empty()) return {};
  test.claim_ = call->claim;
  test.count_ = call->count;
  test.is_cast_ = access->is_cast;
  for (Expr* key : items<Expr>(access->keys)) test.keys_.emplace_back(key, node);
  for (Expr* other : items<Expr>(call->others)) test.others_.emplace_back(other, node);
  test.type_ = pg([&] {
    const Oid type = test.others_[0].type();
    return getBaseType(call->count == Count::one ? type : get_base_element_type(type));
  });
  return test;
}

// A subscript of a NULL document is not evaluated, so no key counts as reached.
Steps JsonTest::steps(bool is_reached) {
  const JsonPlace* place = &JsonPlace::root;
  for (EarlyValue& key : keys_) {
    const std::optional<NullableDatum> value = key.compute(false);
    if (!value) return {};
    place = pg([&] { return follow_key(place, *value, key.type()); });
  }
  std::array<Datum, 2> values{};
  for (size_t i = 0; i < std::min(others_.size(), values.size()); ++i) {
    const std::optional<NullableDatum> value = others_[i].compute(is_reached);
    if (!value) return {};
    if (value->isnull) return Steps::decided(false);
    values.at(i) = value->value;
  }
  if (place == nullptr) return Steps::decided(false);
  Steps steps = steps_for(pg([&] {
                            return count_ == Count::one ? demand(place, values[0], values[1])
                                                        : demand_for_list(place, values[0]);
                          }),
                          columns_);
  steps.is_final = true;
  return steps;
}

Demand* JsonTest::demand_for_list(const JsonPlace* place, Datum list) const {
  List* parts = NIL;
  for (const NullableDatum& element : index::elements_of(list)) {
    if (!element.isnull) parts = lappend(parts, demand(place, element.value, 0));
  }
  return count_ == Count::any ? Demand::any_of(parts) : Demand::all_of(parts);
}

Demand* JsonTest::demand(const JsonPlace* place, Datum value, Datum variables) const {
  const auto either = [](const JsonValue& a, const JsonValue& b) {
    return Demand::any_of(lappend(lappend(NIL, Demand::of(a)), Demand::of(b)));
  };
  switch (claim_) {
    case Claim::equals:
      return Demand::contents(value, place);
    case Claim::contains:
      // At the top, an array contains each of its scalars.
      return Demand::contents(value,
                              JB_ROOT_IS_SCALAR(DatumGetJsonbP(value)) ? place->in_array() : place);
    case Claim::equals_text: {
      const char* given = TextDatumGetCString(value);
      if (index::json_key_value(given) == index::container_value) return nullptr;
      // A json keeps a number as it was typed, such as 1e2, which a cast to jsonb turns into 100.
      return Demand::of({place, given, !(is_cast_ && index::number_in(given))});
    }
    case Claim::equals_number:
      return either({place, psprintf("%.17g", nearest_double(value, type_)), false},
                    {place, JsonValue::odd_number, false});
    case Claim::has_key:
      return either({place->in_array(), TextDatumGetCString(value), true},
                    {place, JsonValue::object, true});
    default:
      return Demand::by_path(value, variables, place, claim_ == Claim::matches);
  }
}

}  // namespace pgexact::node
