// The callbacks of the `exact` access method, by source file. PostgreSQL calls them, so they report
// failure by raising a PostgreSQL error, and never throw.
#pragma once

#include "codec/codec.h"
#include "extension/pg/boundary.h"

extern "C" {
#include <access/amapi.h>
#include <access/genam.h>
}

namespace pgexact::index {

// build.cc
IndexBuildResult* build(Relation table, Relation index, IndexInfo* info);
void build_empty(Relation index);
char* build_phase_name(int64 phase);

// insert.cc
bool insert(Relation index, Datum* values, bool* nulls, ItemPointer tid, Relation table,
            IndexUniqueCheck unique, bool unchanged, IndexInfo* info);

// vacuum.cc
IndexBulkDeleteResult* bulk_delete(IndexVacuumInfo* info, IndexBulkDeleteResult* stats,
                                   IndexBulkDeleteCallback is_dead, void* state);
IndexBulkDeleteResult* vacuum_cleanup(IndexVacuumInfo* info, IndexBulkDeleteResult* stats);

// scan.cc
IndexScanDesc begin_scan(Relation index, int keys, int order_keys);
void rescan(IndexScanDesc scan, ScanKey keys, int key_count, ScanKey order_keys, int order_count);
bool get_tuple(IndexScanDesc scan, ScanDirection direction);
void end_scan(IndexScanDesc scan);

// cost.cc
bool is_exact_index(const IndexOptInfo& info);
struct Outline {
  Metric metric;
  size_t row_elements;
  uint32_t format;  // its version
};
Outline outline_of(const IndexOptInfo& info);
void estimate_cost(PlannerInfo* root, IndexPath* path, double loops, Cost* startup, Cost* total,
                   Selectivity* selectivity, double* correlation, double* pages);

// handler.cc
bool is_exact_index(Relation relation);
// Sets the hook that checks each new index's columns.
void install_definition_check();

}  // namespace pgexact::index
