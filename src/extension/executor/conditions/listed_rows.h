// Some of a table's rows, as the TIDs that an index has for them.
#pragma once

#include "extension/planner/nodes.h"
#include "search/sieve.h"

namespace pgexact::node {

struct ListedRows {
  // How many fit work_mem.
  static double most() { return work_mem * 1024.0 / sizeof(ItemPointerData); }
  // A block that is listed whole counts as `block_rows` rows.
  static ListedRows in_bitmap(TIDBitmap* bitmap, double block_rows);
  // Runs a bitmap index scan, or an AND or OR of them, from its start.
  static ListedRows found_by(PlanState* indexes, Relation table, double block_rows);

  // Takes the next row of a sequential scan.
  void add(const TupleTableSlot& row, double block_rows);
  // Drops the rows that the other list rules out.
  void narrow_to(ListedRows other, double block_rows);
  // There must be rows.
  RowList as_row_list() const;

  std::vector<ItemPointerData> tids;  // in any order; position 0 stands for a whole block
  double count = 0;                   // of rows, roughly
};

}  // namespace pgexact::node
