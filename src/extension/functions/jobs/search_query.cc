#include "extension/functions/jobs/search_query.h"

#include <algorithm>

#include "extension/expressions/distance_call.h"

extern "C" {
#include <access/table.h>
#include <catalog/pg_inherits.h>
#include <commands/defrem.h>
#include <optimizer/optimizer.h>
#include <parser/analyze.h>
#include <parser/parse_clause.h>
#include <parser/parse_coerce.h>
#include <parser/parse_oper.h>
#include <parser/parsetree.h>
#include <partitioning/partdesc.h>
#include <utils/fmgroids.h>
#include <utils/syscache.h>
}

namespace pgexact {
namespace {

Query* parsed(const char* sql, std::span<const Oid> parameters = {}) {
  return parse_analyze_fixedparams(as<RawStmt>(linitial(pg_parse_query(sql))), sql,
                                   parameters.data(), static_cast<int>(parameters.size()), nullptr);
}

bool has_exact_index(Oid table) {
  const Oid method = get_index_am_oid("exact", true);
  Relation opened = table_open(table, NoLock);
  List* indexes = RelationGetIndexList(opened);
  table_close(opened, NoLock);
  for (int i = 0; i < list_length(indexes); ++i) {
    HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(list_nth_oid(indexes, i)));
    const Oid own = row != nullptr ? as<FormData_pg_class>(GETSTRUCT(row))->relam : InvalidOid;
    if (row != nullptr) ReleaseSysCache(row);
    if (own == method) return true;
  }
  return false;
}

// It will run once for each query, so that must go unnoticed.
bool is_plain_read(Query* query) {
  if (query->commandType != CMD_SELECT || list_length(query->rtable) != 1 ||
      list_length(query->targetList) != 2 || query->hasAggs || query->hasWindowFuncs ||
      query->hasTargetSRFs || query->groupClause != NIL || query->groupingSets != NIL ||
      query->havingQual != nullptr || query->distinctClause != NIL || query->sortClause != NIL ||
      query->limitCount != nullptr || query->limitOffset != nullptr || query->rowMarks != NIL ||
      query->cteList != NIL || contain_volatile_functions(as<Node>(query))) {
    return false;
  }
  const RangeTblEntry* table = rt_fetch(1, query->rtable);
  return table->rtekind == RTE_RELATION && table->tablesample == nullptr &&
         (table->relkind == RELKIND_PARTITIONED_TABLE
              ? table->inh
              : !(table->inh && has_subclass(table->relid))) &&
         has_exact_index(table->relid) &&
         pg_class_aclcheck(table->relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK;
}

// Adds the table's partitions, as an oid[], in the order in which a scan of it reads them.
ArrayBuildState* with_partitions(ArrayBuildState* list, Oid table) {
  if (get_rel_relkind(table) != RELKIND_PARTITIONED_TABLE)
    return accumArrayResult(list, ObjectIdGetDatum(table), false, OIDOID, CurrentMemoryContext);
  Relation opened = table_open(table, AccessShareLock);
  const PartitionDescData& parts = *RelationGetPartitionDesc(opened, true);
  // Opening a partition may free that description.
  List* own = NIL;
  for (const Oid part : std::span(parts.oids, static_cast<size_t>(parts.nparts)))
    own = lappend_oid(own, part);
  for (int i = 0; i < list_length(own); ++i) list = with_partitions(list, list_nth_oid(own, i));
  table_close(opened, NoLock);
  return list;
}

Expr* partition_number(Oid table) {
  const Datum partitions =
      makeArrayResult(with_partitions(initArrayResult(OIDOID, CurrentMemoryContext, true), table),
                      CurrentMemoryContext);
  List* arguments =
      lappend(lappend(NIL, makeConst(OIDARRAYOID, -1, InvalidOid, -1, partitions, false, false)),
              makeVar(1, TableOidAttributeNumber, OIDOID, -1, InvalidOid, 0));
  return as<Expr>(makeFuncExpr(F_ARRAY_POSITION_ANYCOMPATIBLEARRAY_ANYCOMPATIBLE, INT4OID,
                               arguments, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL));
}

// The join's distances are float64, as those of arrays are and pgvector's are not. Null if the
// caller may not compute them.
Expr* distance_between(Node* vector, Expr* query, const IndexSearch& search) {
  const Oid type = exprType(vector);
  const Oid array = get_base_element_type(type) == InvalidOid ? FLOAT4ARRAYOID : getBaseType(type);
  vector = coerce_to_target_type(nullptr, vector, type, array, -1, COERCION_EXPLICIT,
                                 COERCE_EXPLICIT_CAST, -1);
  const Oid operation = array_operator(search.metric, search.schema);
  if (vector == nullptr || operation == InvalidOid || !compat::may_call(get_opcode(operation)))
    return nullptr;
  return make_opclause(operation, FLOAT8OID, false, as<Expr>(vector), query, InvalidOid,
                       InvalidOid);
}

// Adds a condition, with one of PostgreSQL's own operators.
void require(Query* query, Expr* left, const char* operation, void* right) {
  List* name =
      lappend(lappend(NIL, makeString(pstrdup("pg_catalog"))), makeString(pstrdup(operation)));
  Expr* condition = make_op(make_parsestate(nullptr), name, as<Node>(copyObjectImpl(left)),
                            as<Node>(right), nullptr, -1);
  query->jointree->quals = make_and_qual(query->jointree->quals, as<Node>(condition));
}

// Adds a sort key, which need not be in the select list.
void sort_by(Query* query, TargetEntry* key) {
  SortBy* ascending = makeNode(SortBy);
  query->sortClause = addTargetToSortList(make_parsestate(nullptr), key, query->sortClause,
                                          query->targetList, ascending);
}

void sort_by(Query* query, Expr* hidden) {
  const auto number = static_cast<AttrNumber>(list_length(query->targetList) + 1);
  query->targetList = lappend(query->targetList, makeTargetEntry(hidden, number, nullptr, true));
  sort_by(query, as<TargetEntry>(llast(query->targetList)));
}

Node* bigint(size_t value) {
  return as<Node>(
      makeConst(INT8OID, -1, InvalidOid, 8, Int64GetDatum(static_cast<int64>(value)), false, true));
}

// The search takes the place of the last subquery, whose select list gives it the query's key and
// vector.
constexpr const char* for_each_query = R"(
  SELECT q.i OPERATOR(pg_catalog.+) $1, n.key, 0::pg_catalog.float8
  FROM (SELECT i, $4[(i OPERATOR(pg_catalog.*) $3) OPERATOR(pg_catalog.+) 1
                     : (i OPERATOR(pg_catalog.+) 1) OPERATOR(pg_catalog.*) $3] AS v
        FROM pg_catalog.generate_series(0, $2) i OFFSET 0) q,
    LATERAL (SELECT $5[q.i OPERATOR(pg_catalog.+) $1 OPERATOR(pg_catalog.+) 1] AS key,
                    q.v AS distance) n)";

}  // namespace

ParameterTypes parameter_types(const IndexSearch& search, Oid key_type) {
  return {INT4OID, INT4OID, INT4OID, FLOAT8ARRAYOID,
          search.excludes_equal_keys ? get_array_type(key_type) : INT4ARRAYOID};
}

Query* search_query(const IndexSearch& search, Oid key_type) {
  if (!is_dense(search.candidates.element()) ||
      (search.excludes_equal_keys && !is_integer(key_type) && key_type != UUIDOID))
    return nullptr;
  Query* read = parsed(search.candidates.query().sql().c_str());
  if (!is_plain_read(read)) return nullptr;
  Query* all = parsed(for_each_query, parameter_types(search, key_type));
  const std::span<TargetEntry* const> given =
      items<TargetEntry>(std::exchange(rt_fetch(2, all->rtable)->subquery, read)->targetList);
  auto* key = as<TargetEntry>(linitial(read->targetList));
  auto* distance = as<TargetEntry>(lsecond(read->targetList));
  distance->expr = distance_between(as<Node>(distance->expr), given[1]->expr, search);
  if (distance->expr == nullptr) return nullptr;
  as<TargetEntry>(lsecond(all->targetList))->expr = as<Expr>(makeVarFromTargetEntry(2, key));
  as<TargetEntry>(lthird(all->targetList))->expr = as<Expr>(makeVarFromTargetEntry(2, distance));

  if (search.excludes_equal_keys) require(read, key->expr, "<>", given[0]->expr);
  read->limitOption = LIMIT_OPTION_COUNT;
  if (search.max_distance) {
    require(
        read, distance->expr, "<=",
        makeConst(FLOAT8OID, -1, InvalidOid, 8, Float8GetDatum(*search.max_distance), false, true));
    read->limitOffset = bigint(0);  // which keeps it a subquery
    return all;
  }
  const RangeTblEntry* table = rt_fetch(1, read->rtable);
  sort_by(read, distance);
  if (table->relkind == RELKIND_PARTITIONED_TABLE) sort_by(read, partition_number(table->relid));
  sort_by(read, tid_of(1));
  read->limitCount = bigint(search.k);
  return all;
}

}  // namespace pgexact
