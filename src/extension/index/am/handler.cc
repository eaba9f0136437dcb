// The access method's handler, with its checks of options and operator classes.
#include "extension/index/am/methods.h"
#include "extension/index/storage/column.h"
#include "extension/pg/statement_toast.h"

extern "C" {
#include <access/amvalidate.h>
#include <access/htup_details.h>
#include <access/reloptions.h>
#include <access/xact.h>
#include <catalog/objectaccess.h>
#include <catalog/pg_amop.h>
#include <catalog/pg_opclass.h>
#include <catalog/pg_type.h>
#include <commands/defrem.h>
#include <commands/vacuum.h>
#include <utils/catcache.h>
#include <utils/lsyscache.h>
#include <utils/syscache.h>
}

namespace pgexact::index {
namespace {

bytea* parse_options(Datum options, bool validate) {
  const List* given = untransformRelOptions(options);
  if (validate && given != NIL) {
    ereport(
        ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
        errmsg("unrecognized parameter \"%s\"", static_cast<DefElem*>(linitial(given))->defname),
        errhint("An exact index has no parameters."));
  }
  return nullptr;
}

// A vector's operator class has exactly one operator: a distance, for ORDER BY. That of documents
// has maxsim as its function instead, and that of the filter columns has neither.
bool validate(Oid opclass) {
  CatCList* members =
      SearchSysCacheList1(AMOPSTRATEGY, ObjectIdGetDatum(get_opclass_family(opclass)));
  const Oid type = get_opclass_input_type(opclass);
  const bool has_function =
      get_opfamily_proc(get_opclass_family(opclass), type, type, maxsim_function) != InvalidOid;
  bool valid = members->n_members == (is_vector_class(type) && !has_function ? 1 : 0);
  if (valid && members->n_members == 1) {
    const auto* member = reinterpret_cast<Form_pg_amop>(GETSTRUCT(&members->members[0]->tuple));
    valid = member->amoppurpose == AMOP_ORDER && member->amoplefttype == type &&
            get_op_rettype(member->amopopr) == FLOAT8OID;
  }
  ReleaseCatCacheList(members);
  return valid;
}

object_access_hook_type next_access_hook = nullptr;

// A build checks the columns too. But ALTER COLUMN TYPE makes an index over the old one's pages,
// with no build, when only an INCLUDE column's type changes and its bytes stay the same. Any two
// filter types that allow this must give the same filter values.
void check_new_index(ObjectAccessType access, Oid catalog, Oid object, int column, void* argument) {
  if (next_access_hook != nullptr) next_access_hook(access, catalog, object, column, argument);
  if (access != OAT_POST_CREATE || catalog != RelationRelationId || column != 0) return;
  Relation made = RelationIdGetRelation(object);
  if (made == nullptr) return;
  if (made->rd_rel->relkind == RELKIND_INDEX &&
      made->rd_rel->relam == get_index_am_oid("exact", true)) {
    CommandCounterIncrement();  // which loads its operator classes, and is PostgreSQL's next step
    if (is_exact_index(made)) entry([&] { columns_of(made); });
  }
  RelationClose(made);
}

}  // namespace

void install_definition_check() {
  next_access_hook = std::exchange(object_access_hook, check_new_index);
}

bool is_exact_index(Relation relation) {
  return relation->rd_indam != nullptr && relation->rd_indam->ambuild == build;
}

PGEXACT_FUNCTION(index_handler) {
  IndexAmRoutine* method = pg([] { return makeNode(IndexAmRoutine); });
  method->amstrategies = strategy_count;
  method->amsupport = maxsim_function;
  method->amcanorderbyop = true;
  method->amcanmulticol = true;
  method->amcaninclude = true;
  method->amoptionalkey = true;
  method->amparallelvacuumoptions = VACUUM_OPTION_PARALLEL_BULKDEL;
  method->ambuild = build;
  method->ambuildempty = build_empty;
  method->ambuildphasename = build_phase_name;
  method->aminsert = insert;
  StatementToast::install(*method);
  method->ambulkdelete = bulk_delete;
  method->amvacuumcleanup = vacuum_cleanup;
  method->amcostestimate = estimate_cost;
  method->amoptions = parse_options;
  method->amvalidate = validate;
  method->ambeginscan = begin_scan;
  method->amrescan = rescan;
  method->amgettuple = get_tuple;
  method->amendscan = end_scan;
  PG_RETURN_POINTER(method);
}

}  // namespace pgexact::index
