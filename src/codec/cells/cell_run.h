// The short codes of an index part on the cpu device, as a pass sees them.
//
// As in a log-structured merge tree, they lie in runs that never change. A row that is written
// leaves its run and is unordered, until a later run takes it. So each row is in exactly one place:
// among the current slots of one run, or among the unordered slots.
#pragma once

#include "codec/cells/cell_order.h"
#include "codec/cells/recall_control.h"
#include "codec/cells/stage_coder.h"
#include "search/slot_set.h"

namespace pgexact {

// The rows of one cell, as a search with a recall target judges them from its centre.
struct CellShape {
  float length;    // the mean of the rows'
  float offset;    // the mean of that bound coefficient
  float variance;  // the rows' mean squared distance from the centre
  float offset_variance;
};

// Some rows, ordered by tenant and cell, with their short codes.
struct CellRun {
  CellDirectory directory;
  StagedBlocks codes;
  std::optional<size_t> tenant_column;  // with none, all the rows are one tenant's
  Range slots;                          // has those of all the rows
  size_t rows;
  double looseness = 0;  // the sum over its rows, as StageCoder::encode() measures it
  Budget::Share memory{};
  std::vector<CellShape> shapes{};
};

struct CurrentRun {
  std::shared_ptr<const CellRun> run;
  std::shared_ptr<SlotSet> slots;  // of the rows that have not changed since they were encoded

  size_t stale_rows() const { return run->rows - slots->size(); }
};

// Nothing in it may change during a pass, except the int8 rows and their values between turns.
struct OrderedRows {
  const StageCoder& coder;
  EncodedRows rows;
  ValueTable values;
  std::span<const CurrentRun> runs;
  std::span<const uint32_t> unordered;  // slots, in order
  RecallControl& recall;
};

}  // namespace pgexact
