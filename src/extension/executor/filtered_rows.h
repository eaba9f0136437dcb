// A table's rows that pass a scan node's filters, found without the exact index.
//
// A probe looks for them a row at a time. If it has found them all, next() returns those; otherwise
// next() scans the table. Call close() at the end; after an error, the abort cleans up.
#pragma once

#include <vector>

#include "extension/executor/row_checks.h"

extern "C" {
#include <access/tableam.h>
}

namespace pgexact::node {

// Loads the scan slot with a row version that the scan has seen before.
void fetch_again(ScanState& node, ItemPointerData tid);

class FilteredRows {
 public:
  FilteredRows(CustomScanState& node, RowChecks& checks);

  // The probe reads another index if the plan has one, or else the table. Each call reads one row,
  // so that the caller can stop when it has cost enough.
  bool has_other_index() const { return probe_ != nullptr; }
  void probe();
  bool probed_all() const { return probed_all_; }
  size_t rows_probed() const { return rows_probed_; }
  size_t rows_found() const { return found_.size(); }

  // Starts from the first row. No filter is run on the `skipped` rows.
  void begin(std::vector<ItemPointerData> skipped);
  // Puts the next row in the scan slot, ready for RowChecks::verify(). False at the end.
  bool next();
  void close();

 private:
  void begin_scan();
  bool scan_row();
  bool is_skipped(const ItemPointerData& tid) const;

  ScanState& node_;
  RowChecks& checks_;
  ScanState* probe_;
  bool probed_all_ = false;
  size_t rows_probed_ = 0;
  std::vector<ItemPointerData> found_;
  std::vector<ItemPointerData> skipped_;  // sorted
  size_t next_found_ = 0;
  TableScanDesc scan_ = nullptr;
};

}  // namespace pgexact::node
