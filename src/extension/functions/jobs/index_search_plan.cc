#include "extension/functions/jobs/index_search_plan.h"

#include <algorithm>
#include <array>

#include "extension/planner/scan_plan.h"
#include "extension/types/values.h"

extern "C" {
#include <access/table.h>
#include <catalog/pg_inherits.h>
#include <commands/defrem.h>
#include <nodes/makefuncs.h>
#include <optimizer/optimizer.h>
#include <parser/analyze.h>
#include <parser/parse_coerce.h>
#include <parser/parsetree.h>
#include <partitioning/partdesc.h>
#include <utils/builtins.h>
#include <utils/plancache.h>
#include <utils/ruleutils.h>
#include <utils/syscache.h>
}

namespace pgexact {
namespace {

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
  if (list_length(query->rtable) != 1 || list_length(query->targetList) != 2 || query->hasAggs ||
      query->hasWindowFuncs || query->hasTargetSRFs || query->groupClause != NIL ||
      query->groupingSets != NIL || query->havingQual != nullptr || query->distinctClause != NIL ||
      query->sortClause != NIL || query->limitCount != nullptr || query->limitOffset != nullptr ||
      query->rowMarks != NIL || query->cteList != NIL ||
      contain_volatile_functions(as<Node>(query))) {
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

// Adds the table's partitions in the order in which a scan of it reads them.
void add_partitions(Oid table, StringInfo list) {
  if (get_rel_relkind(table) != RELKIND_PARTITIONED_TABLE)
    return appendStringInfo(list, ",%u", table);
  Relation opened = table_open(table, AccessShareLock);
  const PartitionDescData& parts = *RelationGetPartitionDesc(opened, true);
  const size_t bytes = sizeof(Oid) * parts.nparts;
  auto* own = static_cast<Oid*>(palloc(bytes));
  std::copy_n(parts.oids, parts.nparts, own);
  for (const Oid part : std::span(own, bytes / sizeof(Oid))) add_partitions(part, list);
  table_close(opened, NoLock);
}

// The sort keys that give the table's own order.
const char* order_of(Oid table) {
  if (get_rel_relkind(table) != RELKIND_PARTITIONED_TABLE) return "c.place";
  StringInfo list = makeStringInfo();
  add_partitions(table, list);
  return psprintf("pg_catalog.array_position('{0%s}'::pg_catalog.oid[], c.part), c.place",
                  list->data);
}

const char* operator_for(Metric metric) {
  switch (metric) {
    case Metric::l2:
      return "<->";
    case Metric::cosine:
      return "<=>";
    case Metric::inner_product:
      return "<#>";
    case Metric::l1:
      return "<+>";
    case Metric::maxsim:
    case Metric::hamming:
    case Metric::jaccard:
    case Metric::subset:
      break;
  }
  return "";
}

// The parameters are the number of queries, their dimensions, their elements, their keys and the
// largest distance.
constexpr const char* lateral_search = R"(
  SELECT q.i, n.key, n.distance
  FROM (SELECT i, $3[(i OPERATOR(pg_catalog.*) $2) OPERATOR(pg_catalog.+) 1
                     : (i OPERATOR(pg_catalog.+) 1) OPERATOR(pg_catalog.*) $2] AS v
        FROM pg_catalog.generate_series(0, $1 OPERATOR(pg_catalog.-) 1) i OFFSET 0) q,
    LATERAL (SELECT c.key, %s AS distance FROM (%s) c (key, v, place, part) %s) n)";

const char* last_clauses(const IndexSearch& search, const char* distance, Oid table) {
  if (search.max_distance)
    return psprintf("WHERE (%s) OPERATOR(pg_catalog.<=) $5 OFFSET 0", distance);
  const char* other_keys = "WHERE c.key OPERATOR(pg_catalog.<>) $4[q.i OPERATOR(pg_catalog.+) 1]";
  return psprintf("%s ORDER BY distance, %s LIMIT %zu",
                  search.excludes_equal_keys ? other_keys : "", order_of(table), search.k);
}

// Someone may have put an operator of their own beside the extension's.
bool calls_pgexact(const CachedPlanSource* source) {
  const auto* search = as<RangeTblEntry>(llast(as<Query>(linitial(source->query_list))->rtable));
  return node::is_of_pgexact(
      node::function_of(as<TargetEntry>(lsecond(search->subquery->targetList))->expr));
}

List* scan_nodes_in(const Plan* plan) {
  if (plan == nullptr) return NIL;
  if (IsA(plan, CustomScan) && as<CustomScan>(plan)->methods == &node::scan_plan_methods)
    return lappend(NIL, as<CustomScan>(plan));
  if (IsA(plan, SubqueryScan)) return scan_nodes_in(as<SubqueryScan>(plan)->subplan);
  List* parts = IsA(plan, Append) ? as<Append>(plan)->appendplans : NIL;
  if (IsA(plan, MergeAppend)) parts = as<MergeAppend>(plan)->mergeplans;
  List* found = scan_nodes_in(IsA(plan, NestLoop) ? plan->righttree : plan->lefttree);
  for (const Plan* part : items<Plan>(parts)) found = list_concat(found, scan_nodes_in(part));
  return found;
}

}  // namespace

std::optional<IndexedRead> indexed_read(const IndexSearch& search, const KeyType& key_type) {
  if (!is_dense(search.candidates.element())) return {};
  if (search.excludes_equal_keys && !is_integer(key_type.oid()) && key_type.oid() != UUIDOID)
    return {};
  return pg([&]() -> std::optional<IndexedRead> {
    const char* sql = search.candidates.query().sql().c_str();
    Query* query = parse_analyze_fixedparams(as<RawStmt>(linitial(pg_parse_query(sql))), sql,
                                             nullptr, 0, nullptr);
    if (query->commandType != CMD_SELECT || !is_plain_read(query)) return {};
    // The join's distances are float64, as those of arrays are and pgvector's are not.
    Expr*& vector = as<TargetEntry>(lsecond(query->targetList))->expr;
    const Oid type = exprType(as<Node>(vector));
    if (get_base_element_type(type) == InvalidOid) {
      vector = as<Expr>(coerce_to_target_type(nullptr, as<Node>(vector), type, FLOAT4ARRAYOID, -1,
                                              COERCION_EXPLICIT, COERCE_EXPLICIT_CAST, -1));
    }
    if (vector == nullptr) return {};
    auto* part = as<Expr>(makeVar(1, TableOidAttributeNumber, OIDOID, -1, InvalidOid, 0));
    query->targetList = lappend(
        lappend(query->targetList, makeTargetEntry(node::tid_of(1), 3, pstrdup("ctid"), false)),
        makeTargetEntry(part, 4, pstrdup("tableoid"), false));
    return IndexedRead{pg_get_querydef(query, false), rt_fetch(1, query->rtable)->relid};
  });
}

IndexSearchPlan::IndexSearchPlan(const IndexSearch& search, const IndexedRead& read,
                                 const KeyType& key_type)
    : key_type_(key_type), search_(search) {
  pg([&] {
    const char* distance =
        psprintf("c.v OPERATOR(%s.%s) q.v", quote_identifier(get_namespace_name(search.schema)),
                 operator_for(search.metric));
    const char* sql =
        psprintf(lateral_search, distance, read.sql, last_clauses(search, distance, read.table));
    std::array<Oid, 5> types{INT4OID, INT4OID, FLOAT8ARRAYOID,
                             search.excludes_equal_keys ? get_array_type(key_type.oid()) : INT4OID,
                             FLOAT8OID};
    SPI_connect();
    plan_ = SPI_prepare_cursor(sql, types.size(), types.data(), CURSOR_OPT_GENERIC_PLAN);
    if (!calls_pgexact(as<CachedPlanSource>(linitial(SPI_plan_get_plan_sources(plan_))))) return;
    CachedPlan* planned = SPI_plan_get_cached_plan(plan_);
    const List* scans = scan_nodes_in(as<PlannedStmt>(linitial(planned->stmt_list))->planTree);
    double table_rows = 0;
    bool suits = true;
    for (const CustomScan* scan : items<CustomScan>(scans)) {
      const auto& own = node::unpack<node::ScanPlan>(scan->custom_private);
      suits = suits && (own.key_count == 0) == search.max_distance.has_value() &&
              !own.has_volatile_conditions;
      dims_ = std::max(dims_, own.dims);
      // The planner takes a threshold to keep a third of the rows.
      matching_rows_ += scan->scan.plan.plan_rows * (search.max_distance ? 3 : 1);
      table_rows += own.table_rows;
    }
    if (!suits) dims_ = 0;
    matching_share_ = std::min(1.0, matching_rows_ / std::max(table_rows, 1.0));
    ReleaseCachedPlan(planned, nullptr);
  });
}

bool IndexSearchPlan::run(const Rows& queries, std::span<Datum> keys, const Found& found) {
  const OwnedContext memory;
  const InContext briefly(memory.get());
  const NewArray elements =
      new_array(Element::float64, std::array{queries.count * queries.shape.dims});
  std::ranges::copy(queries.bytes(), static_cast<std::byte*>(elements.elements));
  std::array values{Int32GetDatum(static_cast<int32>(queries.count)),
                    Int32GetDatum(static_cast<int32>(queries.shape.dims)), elements.datum,
                    search_.excludes_equal_keys ? key_type_.make_array(keys) : Datum{0},
                    Float8GetDatum(search_.max_distance.value_or(0))};
  pg([&] { SPI_execute_plan(plan_, values.data(), nullptr, true, most_searched_pairs + 1); });
  SPITupleTable* rows = SPI_tuptable;
  const bool has_all = rows->numvals <= most_searched_pairs;
  for (HeapTuple row : std::span(rows->vals, has_all ? rows->numvals : 0)) {
    std::array<Datum, 3> columns{};
    std::array<bool, 3> is_null{};
    pg([&] { heap_deform_tuple(row, rows->tupdesc, columns.data(), is_null.data()); });
    if (is_null[1]) search_.candidates.query().reject_null("key");
    // NULL and zero vectors come last.
    if (!is_null[2] && !std::isnan(DatumGetFloat8(columns[2])))
      found(static_cast<size_t>(DatumGetInt32(columns[0])), columns[1], DatumGetFloat8(columns[2]));
  }
  pg([&] { SPI_freetuptable(rows); });
  return has_all;
}

void IndexSearchPlan::close() { pg(SPI_finish); }

}  // namespace pgexact
