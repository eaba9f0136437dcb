#include "extension/expressions/distance_call.h"

namespace pgexact {
namespace {

// A distance function is known by its C symbol, which no schema, rename or ordinary user can fake.
struct Known {
  std::string_view library;
  std::string_view symbol;
  Metric metric;
  bool is_similarity;
};

constexpr Known known_functions[] = {
    {"pgexact", "pgexact_l2_distance", Metric::l2, false},
    {"pgexact", "pgexact_cosine_distance", Metric::cosine, false},
    {"pgexact", "pgexact_cosine_similarity", Metric::cosine, true},
    {"pgexact", "pgexact_negative_dot_product", Metric::inner_product, false},
    {"pgexact", "pgexact_dot_product", Metric::inner_product, true},
    {"pgexact", "pgexact_l1_distance", Metric::l1, false},
    {"pgexact", "pgexact_maxsim", Metric::maxsim, true},
    {"vector", "l1_distance", Metric::l1, false},
    {"vector", "halfvec_l1_distance", Metric::l1, false},
    {"vector", "l2_distance", Metric::l2, false},
    {"vector", "cosine_distance", Metric::cosine, false},
    {"vector", "vector_negative_inner_product", Metric::inner_product, false},
    {"vector", "inner_product", Metric::inner_product, true},
    {"vector", "halfvec_l2_distance", Metric::l2, false},
    {"vector", "halfvec_cosine_distance", Metric::cosine, false},
    {"vector", "halfvec_negative_inner_product", Metric::inner_product, false},
    {"vector", "halfvec_inner_product", Metric::inner_product, true},
    {"vector", "sparsevec_l1_distance", Metric::l1, false},
    {"vector", "sparsevec_l2_distance", Metric::l2, false},
    {"vector", "sparsevec_cosine_distance", Metric::cosine, false},
    {"vector", "sparsevec_negative_inner_product", Metric::inner_product, false},
    {"vector", "sparsevec_inner_product", Metric::inner_product, true},
    {"vector", "hamming_distance", Metric::hamming, false},
    {"vector", "jaccard_distance", Metric::jaccard, false},
};

// Of a function in C: its library's name, and its symbol. Otherwise both are empty.
std::pair<std::string_view, std::string_view> origin_of(Oid function) {
  HeapTuple tuple = function >= FirstNormalObjectId
                        ? SearchSysCache1(PROCOID, ObjectIdGetDatum(function))
                        : nullptr;
  if (tuple == nullptr) return {};
  const auto text_at = [&](AttrNumber column) -> std::string_view {
    bool is_null = false;
    const Datum value = SysCacheGetAttr(PROCOID, tuple, column, &is_null);
    return is_null || as<FormData_pg_proc>(GETSTRUCT(tuple))->prolang != ClanguageId
               ? ""
               : TextDatumGetCString(value);
  };
  const std::string_view path = text_at(Anum_pg_proc_probin);
  const std::string_view symbol = text_at(Anum_pg_proc_prosrc);
  ReleaseSysCache(tuple);
  return {path.substr(path.rfind('/') + 1), symbol};
}

Expr* without_dimensions(Expr* vector) {
  vector = without_relabel(vector);
  if (!IsA(vector, FuncExpr) || !exprIsLengthCoercion(as<Node>(vector), nullptr)) return vector;
  const auto [library, symbol] = origin_of(function_of(vector));
  const bool only_checks =
      library == "vector" && (symbol == "vector" || symbol == "halfvec" || symbol == "sparsevec");
  return only_checks ? without_dimensions(as<Expr>(linitial(arguments_of(vector)))) : vector;
}

}  // namespace

std::optional<DistanceCall> as_distance_call(Expr* expression) {
  const std::span<Expr* const> arguments = items<Expr>(arguments_of(expression));
  if (arguments.size() != 2) return {};
  const auto [library, symbol] = origin_of(function_of(expression));
  for (const Known& known : known_functions) {
    if (known.symbol == symbol && known.library == library)
      return DistanceCall{
          expression, {arguments[0], arguments[1]}, known.metric, known.is_similarity};
  }
  return {};
}

std::optional<size_t> DistanceCall::argument_for(Expr* vector) const {
  if (is_symmetric() && is_same_vector(arguments[0], vector)) return 0;
  return is_same_vector(arguments[1], vector) ? std::optional(1) : std::nullopt;
}

bool contains_distance(Expr* expression) {
  return any_node(expression, [](Node* node) { return as_distance_call(as<Expr>(node)); });
}

bool is_same_vector(Expr* vector, Expr* indexed) {
  indexed = without_dimensions(indexed);
  return equal(without_dimensions(vector), indexed) ||
         equal(without_dimensions(without_array_cast(vector)), indexed);
}

Expr* without_array_cast(Expr* vector) {
  const auto [library, symbol] = origin_of(function_of(vector));
  const bool is_cast =
      library == "vector" && (symbol == "vector_to_float4" || symbol == "halfvec_to_float4");
  return is_cast ? as<Expr>(linitial(arguments_of(vector))) : vector;
}

bool is_of_library(Oid function, std::string_view library) {
  return origin_of(function).first == library;
}

Oid array_operator(Metric metric, Oid schema) {
  for (const auto& [own, name] : {std::pair{Metric::l2, "<->"},
                                  {Metric::cosine, "<=>"},
                                  {Metric::inner_product, "<#>"},
                                  {Metric::l1, "<+>"}}) {
    if (own != metric) continue;
    const Oid found = GetSysCacheOid4(OPERNAMENSP, Anum_pg_operator_oid, CStringGetDatum(name),
                                      ObjectIdGetDatum(ANYARRAYOID),
                                      ObjectIdGetDatum(FLOAT8ARRAYOID), ObjectIdGetDatum(schema));
    if (is_of_pgexact(get_opcode(found))) return found;
  }
  return InvalidOid;
}

}  // namespace pgexact
