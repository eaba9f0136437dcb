// A planner support function that drops casts from real[] to double precision[].
//
// The parser adds one wherever a real[] meets a float8[] argument. It changes no value and costs
// a hundred times the distance itself, and our functions read either type from the array's header.
#include "extension/expressions/distance_call.h"

namespace pgexact {
namespace {

Expr* without_widening(Expr* argument) {
  const auto* cast = as<ArrayCoerceExpr>(argument);
  const bool widens = IsA(cast, ArrayCoerceExpr) && cast->resulttype == FLOAT8ARRAYOID &&
                      type_of(cast->arg) == FLOAT4ARRAYOID;
  return widens ? cast->arg : argument;
}

// The planner shows an operator as a call of its function, but only an operator can use an index.
Oid operator_of(Oid function) {
  for (const Metric metric : {Metric::l2, Metric::cosine, Metric::inner_product, Metric::l1}) {
    const Oid found = array_operator(metric, get_func_namespace(function));
    if (get_opcode(found) == function) return found;
  }
  return InvalidOid;
}

void* simplify(const FuncExpr* call) {
  const std::span<Expr* const> given = items<Expr>(call->args);
  Expr* left = without_widening(given[0]);
  Expr* right = without_widening(given[1]);
  if (left == given[0] && right == given[1]) return nullptr;
  const Oid op = operator_of(call->funcid);
  if (op == InvalidOid) {
    return makeFuncExpr(call->funcid, FLOAT8OID, lappend(lappend(NIL, left), right), InvalidOid,
                        InvalidOid, COERCE_EXPLICIT_CALL);
  }
  Expr* clause = make_opclause(op, FLOAT8OID, false, left, right, InvalidOid, InvalidOid);
  as<OpExpr>(clause)->opfuncid = call->funcid;
  return clause;
}

}  // namespace

PGEXACT_FUNCTION(drop_widening_casts) {
  const auto* request = reinterpret_cast<Node*>(PG_GETARG_POINTER(0));
  if (!IsA(request, SupportRequestSimplify)) PG_RETURN_POINTER(nullptr);
  const FuncExpr* call = reinterpret_cast<const SupportRequestSimplify*>(request)->fcall;
  PG_RETURN_POINTER(pg([&] { return simplify(call); }));
}

}  // namespace pgexact
