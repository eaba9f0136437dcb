// A planner support function that drops casts from real[] to double precision[].
//
// The parser adds one wherever a real[] meets a float8[] argument. It changes no value and costs
// a hundred times the distance itself, and our functions read either type from the array's header.
#include "extension/planner/distance_call.h"

extern "C" {
#include <catalog/pg_type.h>
#include <nodes/makefuncs.h>
#include <nodes/nodeFuncs.h>
#include <nodes/supportnodes.h>
#include <utils/lsyscache.h>
}

namespace pgexact {
namespace {

Node* without_widening(Node* argument) {
  if (!IsA(argument, ArrayCoerceExpr)) return argument;
  const auto* cast = reinterpret_cast<ArrayCoerceExpr*>(argument);
  auto* source = reinterpret_cast<Node*>(cast->arg);
  return cast->resulttype == FLOAT8ARRAYOID && exprType(source) == FLOAT4ARRAYOID ? source
                                                                                  : argument;
}

// The planner shows an operator as a call of its function, but only an operator can use an index.
Oid operator_of(Oid function) {
  for (const Metric metric : {Metric::l2, Metric::cosine, Metric::inner_product, Metric::l1}) {
    const Oid found = node::array_operator(metric, get_func_namespace(function));
    if (get_opcode(found) == function) return found;
  }
  return InvalidOid;
}

void* simplify(const FuncExpr* call) {
  auto* first = static_cast<Node*>(linitial(call->args));
  auto* second = static_cast<Node*>(lsecond(call->args));
  auto* left = reinterpret_cast<Expr*>(without_widening(first));
  auto* right = reinterpret_cast<Expr*>(without_widening(second));
  if (static_cast<void*>(left) == first && static_cast<void*>(right) == second) return nullptr;
  const Oid op = operator_of(call->funcid);
  if (op == InvalidOid) {
    return makeFuncExpr(call->funcid, FLOAT8OID, lappend(lappend(NIL, left), right), InvalidOid,
                        InvalidOid, COERCE_EXPLICIT_CALL);
  }
  Expr* clause = make_opclause(op, FLOAT8OID, false, left, right, InvalidOid, InvalidOid);
  reinterpret_cast<OpExpr*>(clause)->opfuncid = call->funcid;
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
