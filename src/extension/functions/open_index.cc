#include "extension/functions/open_index.h"

#include "extension/index/am/methods.h"
#include "extension/index/storage/index_reader.h"

extern "C" {
#include <access/relation.h>
#include <catalog/index.h>
#include <catalog/pg_inherits.h>
#include <storage/lmgr.h>
#include <utils/lsyscache.h>
}

namespace pgexact::index {

void for_each_owned_index(Oid root, const std::function<void(Relation)>& use) {
  const List* family = pg([&] {
    if (!compat::owns_relation(root))
      aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_INDEX, get_rel_name(root));
    // Tables first, as every other command locks them.
    const Oid table = IndexGetRelation(root, true);
    if (table != InvalidOid) {
      LockRelationOid(table, AccessShareLock);
      if (get_rel_relkind(root) == RELKIND_PARTITIONED_INDEX)
        find_all_inheritors(table, AccessShareLock, nullptr);
    }
    LockRelationOid(root, AccessShareLock);
    return find_all_inheritors(root, AccessShareLock, nullptr);
  });
  for (int i = 0; i < list_length(family); ++i) {
    Relation index = pg([&] { return relation_open(list_nth_oid(family, i), NoLock); });
    if (!is_exact_index(index)) {
      throw SqlError{ERRCODE_WRONG_OBJECT_TYPE, std::string("\"") + RelationGetRelationName(index) +
                                                    "\" is not an exact index"};
    }
    try {
      if (index->rd_rel->relkind == RELKIND_INDEX) use(index);
    } catch (const DamagedPage& damage) {
      throw_damaged(index, damage);
    }
    pg([&] { relation_close(index, NoLock); });
  }
}

void require_readable(Relation index, const std::string& action) {
  if (is_readable(index)) return;
  throw SqlError{ERRCODE_FEATURE_NOT_SUPPORTED,
                 "cannot " + action + " index \"" + RelationGetRelationName(index) + "\"",
                 "It is invalid, another session's, or unlogged on a standby."};
}

}  // namespace pgexact::index
