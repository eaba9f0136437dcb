// One search of a scan node, from a rescan to the next. It computes the query vector when that is
// safe, and takes its rows from the way that the policy chooses.
//
// A node runs one at a time. Call close() at the end; after an error, the abort cleans up.
#pragma once

#include "extension/executor/node/scan_parts.h"

namespace pgexact::node {

class ScanSearch {
 public:
  // The index must be open. What it allocates lives in the current memory context.
  explicit ScanSearch(ScanParts& parts);

  std::optional<Hit> next();

  // Adds this search's work so far.
  void add_to(ScanCounts& counts) const;
  void close();

 private:
  bool compute_query();
  void read_limit();
  std::unique_ptr<Way> make_way(cost::Step way);
  std::unique_ptr<Way> make_way_by_index();
  std::optional<cost::Step> take_next_alternative();

  ScanParts& parts_;
  const ScanPlan& plan_;
  SearchRows rows_;
  WayChooser chooser_;
  Placement placement_{Operation::index_scan};
  std::optional<SearchQuery> query_;  // if the index can bound the distances from it
  std::list<Alternative>::iterator next_alternative_;
  bool is_by_index_ = false;
  RecallTarget recall_;
  bool needs_order_;
  std::unique_ptr<Way> way_;  // null if no row can pass
};

}  // namespace pgexact::node
