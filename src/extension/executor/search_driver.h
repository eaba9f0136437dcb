// One search of a scan node.
//
// The index leads: its rows are filtered, verified and queued, and leave the queue once no bound is
// before them. When that has cost about as much as the plan without the index would, the search
// finishes as that plan does, passing over the rows that it has dealt with.
#pragma once

#include "extension/executor/filtered_rows.h"
#include "extension/executor/scan_context.h"

namespace pgexact::node {

// Call close() at the end; after an error, the abort does.
class Search {
 public:
  // What it allocates lives in the current memory context.
  explicit Search(ScanContext& parts);

  // Puts the row in the scan slot.
  std::optional<Hit> next();

  // Adds this search to the counts, as far as it has come.
  void add_to(ScanCounts& counts) const;
  void close();

 private:
  bool some_row_passes();
  TupleTableSlot* next_by_index();
  bool fetch(ItemPointerData tid);
  void examine(ItemPointerData tid);
  size_t expected() const;
  bool needs_no_pass();
  bool rest_is_cheaper();
  void probe_for(double allowance);
  void probe_table();
  void begin_rest(size_t bound);
  TupleTableSlot* fill_sort();
  TupleTableSlot* next_of_rest();
  TupleTableSlot* verify();

  ScanContext& parts_;
  const ScanPlan& plan_;
  Placement placement_{Operation::index_scan};
  FilteredRows filtered_;
  std::optional<BoundedRows> bounded_;  // while the index leads
  bool sorts_;
  double distance_time_;
  double table_rows_;
  double pass_time_ = 0;

  size_t passes_ = 0;
  size_t candidates_ = 0;
  size_t verified_ = 0;
  size_t found_ = 0;
  size_t run_until_;  // rows found, before the next is returned
  std::vector<ItemPointerData> returned_;
  std::vector<ItemPointerData> refused_;  // by conditions that might answer otherwise next time

  bool has_probed_ = false;
  bool in_rest_ = false;
  bool fills_sort_ = false;
  size_t sort_bound_ = 0;
  size_t sorted_ = 0;
  size_t left_in_sort_ = 0;  // of a sort that dropped rows; 0 if it kept all
  bool sort_is_spent_ = false;
};

}  // namespace pgexact::node
