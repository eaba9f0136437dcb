#include "extension/monitor/index_health.h"

#include "extension/index/storage/index_reader.h"
#include "extension/index/storage/usage.h"
#include "extension/pg/result_set.h"

extern "C" {
#include <access/heapam.h>
#include <access/relation.h>
#include <catalog/pg_class.h>
#include <commands/defrem.h>
#include <storage/lmgr.h>
}

namespace pgexact {
namespace {

struct Contents {
  uint32_t version;
  uint64_t rows;
  uint64_t slots;
  bool has_long_rows;  // of several slots
};

List* exact_indexes() {
  const Oid method = get_index_am_oid("exact", true);
  List* found = NIL;
  Relation classes = table_open(RelationRelationId, AccessShareLock);
  TableScanDesc scan = table_beginscan_catalog(classes, 0, nullptr);
  while (HeapTuple tuple = heap_getnext(scan, ForwardScanDirection)) {
    const auto* row = as<FormData_pg_class>(GETSTRUCT(tuple));
    if (row->relkind == RELKIND_INDEX && row->relam == method) found = lappend_oid(found, row->oid);
  }
  table_endscan(scan);
  table_close(classes, AccessShareLock);
  return found;
}

// It waits for no lock, and keeps none: there may be more indexes than the lock table holds.
std::optional<Contents> contents_of(Oid id) {
  if (!pg([&] { return ConditionalLockRelationOid(id, AccessShareLock); })) return {};
  std::optional<Contents> contents;
  if (Relation relation = pg([&] { return try_relation_open(id, NoLock); })) {
    if (index::is_readable(relation)) {
      if (const auto reader = index::IndexReader::if_sound(relation)) {
        contents = {reader->version(), reader->rows(), reader->slots(),
                    reader->codec(1).spans_slots()};
      }
    }
    pg([&] { relation_close(relation, NoLock); });
  }
  pg([&] { UnlockRelationOid(id, AccessShareLock); });
  return contents;
}

template <class Use>
void for_each_index(Use&& use) {
  const List* indexes = pg(exact_indexes);
  for (int i = 0; i < list_length(indexes); ++i) {
    check_interrupts();
    const Oid id = list_nth_oid(indexes, i);
    use(id, contents_of(id), pg([&] { return index::usage_of(id); }));
  }
}

}  // namespace

void advise_on_indexes(std::vector<ipc::Check>& checks) {
  // Smaller indexes are quick whatever their state, and a few searches may be odd ones.
  constexpr uint64_t least_slots = 10'000;
  constexpr uint64_t least_searches = 20;
  for_each_index([&](Oid id, const std::optional<Contents>& contents, index::Usage usage) {
    if (!contents || contents->slots < least_slots) return;
    const auto warn = [&](const std::string& finding, const std::string& condition) {
      const std::string name =
          pg([&] { return DatumGetCString(DirectFunctionCall1(regclassout, id)); });
      checks.push_back({"index", ipc::Verdict::warning, name + ": " + finding,
                        condition + " REINDEX INDEX CONCURRENTLY " + name + "."});
    };
    if (!contents->has_long_rows && contents->rows < contents->slots / 2) {
      warn(std::to_string(contents->rows * 100 / contents->slots) + "% of its slots hold rows",
           "Unless the table will grow again, run");
    } else if (usage.searches >= least_searches &&
               usage.rows_verified / usage.searches > contents->rows / 5) {
      warn("a search verifies " + std::to_string(usage.rows_verified / usage.searches) +
               " of its " + std::to_string(contents->rows) + " rows",
           "Unless searches ask for so many, or many rows are alike, run");
    }
  });
}

PGEXACT_FUNCTION(index_rows) {
  ResultSet result(fcinfo);
  for_each_index([&](Oid id, const std::optional<Contents>& contents, index::Usage usage) {
    result.add({ObjectIdGetDatum(id),
                contents ? Column(UInt32GetDatum(contents->version)) : Column(),
                contents ? bigint_column(contents->rows) : Column(),
                contents ? bigint_column(contents->slots) : Column(), bigint_column(usage.searches),
                bigint_column(usage.rows_verified)});
  });
  return 0;
}

}  // namespace pgexact
