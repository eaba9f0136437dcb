// A table's rows that pass a scan node's filters, found without the exact index: among the rows
// that other indexes list, or by scanning the table.
//
// Call close() at the end; after an error, the abort cleans up.
#pragma once

#include "extension/executor/scan_context.h"

extern "C" {
#include <access/tableam.h>
}

namespace pgexact::node {

// Loads the scan slot with a row version that the scan has seen before.
void fetch_again(ScanState& node, ItemPointerData tid);

class FilteredRows {
 public:
  enum class Source { listed, table };

  FilteredRows(ScanContext& scan, Source source) : scan_(scan), source_(source) {}

  // Starts from the first row. No filter is run on the `skipped` rows.
  void begin(std::vector<ItemPointerData> skipped);
  // Reads up to `most` rows, and says whether it stopped at one that passes. That is then in the
  // scan slot, ready for RowChecks::verify(). Empty at the end.
  std::optional<bool> advance(size_t most);
  // Goes on to the next row that passes. False at the end.
  bool next() { return advance(SIZE_MAX).has_value(); }
  void close();

 private:
  bool next_listed();
  bool is_skipped(ItemPointerData tid);
  bool passes(TupleTableSlot* row);

  ScanContext& scan_;
  Source source_;
  std::vector<ItemPointerData> skipped_;  // sorted
  TableScanDesc table_scan_ = nullptr;
  size_t next_skipped_ = 0;
  size_t next_listed_ = 0;
  OffsetNumber position_ = 0;  // in a block that is listed whole
};

}  // namespace pgexact::node
