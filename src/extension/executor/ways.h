// Chooses a search's way when its values are known, by what each would take.
//
// The planner's estimates are only where it starts. It runs the filters on rows drawn from all over
// the index, for as long as knowing more could save much more than that costs. No result depends on
// any of this.
#pragma once

#include "extension/executor/scan_context.h"

namespace pgexact::node {

enum class Way {
  search,    // passes over the exact index, restricted as far as they can be
  list,      // first run the plan's bitmap scan, and then choose again
  listed,    // verify every row that other indexes have listed
  table,     // scan the table
  parallel,  // the same, with the workers of the plan without the index
};

struct Estimate {
  Way way;
  double seconds;
};

class Ways {
 public:
  explicit Ways(ScanContext& scan);

  // For a search's start. Never Way::list, which it takes itself.
  Way choose(bool can_search);

  // The quickest way to finish without the exact index, if so many more rows would be verified.
  Estimate fallback(double verified) const;
  // Of Way::list and all that follows, if the plan has a bitmap that has not been run.
  std::optional<double> listing_time() const;

  double pass_time() const { return pass_time_; }
  double candidate_time() const { return cost::fetch_time + plan_.filter_time; }
  double distance_time() const { return distance_time_; }
  // The share of a restricted pass's candidates that will pass the filters, and seldom less.
  double passing_share() const {
    const double likeliest = shares(0).rest;
    return scan_.checks.draws() == 0 ? likeliest : std::max(shares(-1).rest, 0.7 * likeliest);
  }

  // How many rows pass the filters, at least, by rows that it draws for up to so many seconds in
  // all.
  double rows_seen_to_pass(double allowance);
  // Runs the filters on a few more rows.
  void draw(size_t count);

 private:
  // Of the index's rows, by which conditions keep them.
  struct Shares {
    double sifted = 1;
    double listed = 1;
    double rest = 1;
    double in_bitmap = 1;      // of the plan's bitmap scan, whichever of those it is counted in
    double beyond_bitmap = 1;  // the part of `rest` that would remain

    double all() const { return sifted * listed * rest; }
  };

  // `bias` is -1, 0 or 1: for the least, likeliest or most that the drawn rows allow.
  double share_of(size_t condition, int bias) const;
  Shares shares(int bias) const;
  double search_time(const Shares& kept) const;
  double listing_time(const Shares& kept) const;
  double time_of(Way way, const Shares& kept) const;
  Estimate quickest(const Shares& kept) const;
  bool is_worth_drawing() const;

  ScanContext& scan_;
  const ScanPlan& plan_;
  Restriction& restriction_;
  double rows_;
  double table_rows_;
  double pass_time_;
  double distance_time_;
  double needed_;  // candidates that pass the filters
  bool can_search_ = true;
};

}  // namespace pgexact::node
