#include "extension/monitor/rival_indexes.h"

#include "extension/pg/boundary.h"

extern "C" {
#include <access/htup_details.h>
#include <access/table.h>
#include <catalog/index.h>
#include <catalog/partition.h>
#include <catalog/pg_amop.h>
#include <catalog/pg_index.h>
#include <catalog/pg_opclass.h>
#include <nodes/makefuncs.h>
#include <optimizer/optimizer.h>
#include <utils/builtins.h>
#include <utils/catcache.h>
#include <utils/fmgroids.h>
#include <utils/lsyscache.h>
#include <utils/syscache.h>
}

namespace pgexact {
namespace {

// An index's first column, which is the one that a vector index orders by.
struct Ordering {
  Oid index;
  Oid family;
  AttrNumber column;  // 0 for an expression
  Node* expression;
  List* predicate;
};

Node* tree_in(HeapTuple row, TupleDesc columns, int column) {
  bool is_null = false;
  const Datum printed = heap_getattr(row, column, columns, &is_null);
  return is_null ? nullptr : as<Node>(stringToNode(TextDatumGetCString(printed)));
}

// A list of Ordering, for the table's valid indexes.
List* orderings_of(Oid table) {
  List* found = NIL;
  ScanKeyData key;
  ScanKeyInit(&key, Anum_pg_index_indrelid, BTEqualStrategyNumber, F_OIDEQ,
              ObjectIdGetDatum(table));
  Relation catalog = table_open(IndexRelationId, AccessShareLock);
  TupleDesc columns = RelationGetDescr(catalog);
  SysScanDesc scan = systable_beginscan(catalog, IndexIndrelidIndexId, true, nullptr, 1, &key);
  while (HeapTuple row = systable_getnext(scan)) {
    const auto* index = as<FormData_pg_index>(GETSTRUCT(row));
    if (!index->indisvalid) continue;
    bool is_null = false;
    const Datum classes = heap_getattr(row, Anum_pg_index_indclass, columns, &is_null);
    const Oid first_class = as<oidvector>(DatumGetPointer(classes))->values[0];
    const AttrNumber column = index->indkey.values[0];
    Node* expression =
        column == 0 ? as<Node>(linitial(as<List>(tree_in(row, columns, Anum_pg_index_indexprs))))
                    : nullptr;
    found = lappend(
        found, new (palloc(sizeof(Ordering))) Ordering{
                   index->indexrelid, get_opclass_family(first_class), column, expression,
                   make_ands_implicit(as<Expr>(tree_in(row, columns, Anum_pg_index_indpred)))});
  }
  systable_endscan(scan);
  table_close(catalog, AccessShareLock);
  return found;
}

bool shares_operator(const Ordering& exact, const Ordering& other) {
  CatCList* members = SearchSysCacheList1(AMOPSTRATEGY, ObjectIdGetDatum(exact.family));
  bool shares = false;
  for (int i = 0; i < members->n_members && !shares; ++i) {
    const Oid distance = as<FormData_pg_amop>(GETSTRUCT(&members->members[i]->tuple))->amopopr;
    shares = get_op_opfamily_sortfamily(distance, other.family) != InvalidOid;
  }
  ReleaseCatCacheList(members);
  return shares;
}

bool takes_searches(const Ordering& exact, const Ordering& other) {
  return other.family != exact.family && other.column == exact.column &&
         equal(other.expression, exact.expression) && shares_operator(exact, other) &&
         predicate_implied_by(exact.predicate, other.predicate, false);
}

Oid droppable(Oid index) {
  const List* ancestors = get_partition_ancestors(index);
  return ancestors == NIL ? index : llast_oid(ancestors);
}

}  // namespace

std::vector<RivalIndex> rivals_of(Oid exact_index) {
  const List* all = pg([&] { return orderings_of(IndexGetRelation(exact_index, true)); });
  std::vector<RivalIndex> rivals;
  for (const Ordering* exact : items<Ordering>(all)) {
    for (const Ordering* other : items<Ordering>(all)) {
      if (exact->index != exact_index || !pg([&] { return takes_searches(*exact, *other); }))
        continue;
      rivals.push_back(pg([&] {
        return RivalIndex{droppable(other->index), droppable(exact_index)};
      }));
    }
  }
  return rivals;
}

}  // namespace pgexact
