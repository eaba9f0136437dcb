// Makes a search of ordered rows meet its recall target with less work, or audits it.
//
// It gives each cell a level, which says how unlikely the cell is to hold one of the wanted rows.
// An approximate search keeps only the cells up to its calibration's reach, and allows rows only a
// part of their errors. docs/internals/recall.md has the method.
#pragma once

#include "codec/cells/cell_search.h"

namespace pgexact {

// Once its codes are complete: what recall targets need to know of each of a run's cells.
std::vector<CellShape> shapes_of(const CellRun& run);

class RecallSearch {
 public:
  // Whether the request may be approximate. The search must have been seeded.
  static bool suits(const CellSearch& search);
  // How many rows a search with this plan will screen, to judge by the latest of its kind.
  static size_t likely_rows(const OrderedRows& index, const ScanRequest& request,
                            const RequestPlan& plan);

  // Unless the search is to stay exact, it takes the cells out of its plan, and tasks_of() has
  // those that it must visit. The arguments must outlive this.
  RecallSearch(const OrderedRows& index, CellSearch& search);

  // Takes a search for each request of a pass, or null to leave one out. Searches that visit the
  // same cell share its task.
  static std::vector<PassTask> tasks_of(std::span<const RecallSearch* const> searches);

  // For the search's batch, unless the search was abandoned.
  void finish(Batch& batch);

 private:
  // Some cells in a row: those of one step of the plan.
  struct Cells {
    RequestPlan::Step step;
    size_t first;
    std::vector<uint16_t> levels;
  };

  void find_levels();
  RequestPlan plan_without_cells() const;
  StagedQuery with_granted_errors(StagedQuery query) const;
  std::vector<size_t> levels_of(std::span<const Candidate> best, Candidate limit) const;
  bool survives(const Piece& step, size_t lane, Candidate limit) const;

  const OrderedRows& index_;
  CellSearch& search_;
  RecallControl::Kind kind_;
  double planned_rows_;
  std::vector<Cells> cells_;
  RecallReport report_;
  std::optional<size_t> reach_;  // if the search is approximate
  float cosine_ = 1;             // between the query and the last wanted row, roughly
};

}  // namespace pgexact
