// A survey visits every row that passes a scan node's filters, and bounds the row's score from its
// code and its other columns. No vector is detoasted. A shortlist keeps the rows that those bounds
// do not rule out.
//
// They serve a score that needs more of a row than its distance, and a search for each group's best
// rows. The filters must not be volatile, and every reference must outlive them.
#pragma once

#include "extension/executor/conditions/row_checks.h"
#include "extension/executor/conditions/scanned_table.h"
#include "extension/executor/scores/group_table.h"
#include "extension/executor/scores/search_scores.h"
#include "extension/index/search/bounded_rows.h"

namespace pgexact::node {

// An exact index that bounds another of the score's calls.
struct SecondIndex {
  Relation index;
  size_t call;
  Expr* column;
  EarlyValue query;
};

class Survey {
 public:
  struct Inputs {
    const index::Passes& passes;
    index::QueryCursor cursor;
    ScannedTable& table;
    RowChecks& checks;
    SearchScores& scores;
    SecondIndex* second;  // or null
    bool reaches_score;   // without the index, every row that passes the filters would
  };

  explicit Survey(Inputs inputs) : in_(std::move(inputs)) { restart(); }

  // Starts again from the first row.
  void restart();
  // Puts the next row in the scan slot. False at the end. Given a test of scores, it may pass over
  // rows that meet it.
  bool next(const std::function<bool(const Interval&)>& is_too_late = nullptr);

  // Of that row. The TID is the index's.
  ItemPointerData tid() const { return tid_; }
  const Interval& score() const { return score_; }

  size_t passes() const { return passes_; }
  size_t rows_surveyed() const { return rows_surveyed_; }

 private:
  struct SecondBound {
    uint64_t tid;
    double least;
    double most;
  };

  void read_second_index();
  Interval second_distance();

  Inputs in_;
  std::optional<index::BoundedRows> source_;
  std::span<const index::BoundedRow> rows_;
  ItemPointerData tid_{};
  Interval score_;
  size_t passes_ = 0;
  size_t rows_surveyed_ = 0;
  std::optional<std::vector<SecondBound>> second_bounds_;  // by TID; read when a row needs them
  size_t next_second_ = 0;
};

class Shortlist {
 public:
  virtual ~Shortlist() = default;

  // The first place, by the first sort key, that a row that next() has yet to return may have.
  // Empty if none is left.
  virtual std::optional<uint64_t> first_place() const = 0;
  // Whether the bounds have ruled out so little that reading the table would be quicker.
  virtual bool is_futile() const { return false; }
  // The next row. When the list is spent, it surveys more rows and returns nothing.
  virtual std::optional<ItemPointerData> next() = 0;
};

// Every row, in the order of the bounds on its score.
std::unique_ptr<Shortlist> shortlist_by_score(Survey& survey, SortOrder order,
                                              const cost::SearchPolicy& policy);

struct Groups {
  GroupTable table;
  SortOrder order;  // within each
  EarlyValue rows;  // that are wanted of each
};

// In no order, the rows that may be among the first of their group, or tie with one that is.
std::unique_ptr<Shortlist> shortlist_by_group(Survey& survey, Groups& groups);

}  // namespace pgexact::node
