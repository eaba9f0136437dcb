// A survey: it visits every row that passes a scan node's filters, and bounds the row's score from
// its code and its other columns. No vector is detoasted.
//
// It serves a score that needs more of a row than its distance, and a search for each group's best
// rows. The filters must not be volatile. The ScanContext must outlive this.
#pragma once

#include "extension/executor/scan_context.h"
#include "extension/index/search/bounded_rows.h"

namespace pgexact::node {

class Survey {
 public:
  Survey(ScanContext& scan, const SearchQuery& query);

  // Starts again from the first row.
  void restart();
  // Puts the next row in the scan slot. False at the end.
  bool next();

  // Of that row, as the index has it.
  ItemPointerData tid() const { return tid_; }
  const Interval& score() const { return score_; }

 private:
  struct OtherBound {
    uint64_t tid;
    double least;
  };

  void read_other_index();
  Interval other_distance();

  ScanContext& scan_;
  index::QueryCursor cursor_;
  std::optional<index::BoundedRows> source_;
  std::span<const index::BoundedRow> rows_;
  ItemPointerData tid_{};
  Interval score_;
  bool reaches_score_;  // every row that passes the filters does, without the index

  std::optional<std::vector<OtherBound>> other_bounds_;  // by TID; empty until a row needs them
  size_t next_other_ = 0;
};

}  // namespace pgexact::node
