// The one policy that chooses how a search runs. Plain numbers go in, and a decision comes out.
//
// It has no state and knows nothing of PostgreSQL. The caller carries out each decision, updates
// the numbers, and asks again until it is given a way. No result depends on any decision.
#pragma once

#include <optional>
#include <vector>

#include "cost/search_model.h"

namespace pgexact::cost {

enum class Step {
  sample,   // run the filters on `amount` more random rows
  tighten,  // restrict the passes further, taking up to `amount` seconds in all for keys
  list,     // run the plan's scan of other indexes
  // The ways, with their estimated seconds in `amount`.
  by_index,
  from_listed_rows,
  from_table,
  in_parallel,
};

struct Decision {
  Step step;
  double amount;
};

// For tests and benchmarks: the way to take wherever it is possible.
enum class ForcedWay { none, index, masked_index, listed_rows, table, parallel };

// One of the conditions that need no distance.
struct Filter {
  double planned_share = 1;   // that it keeps, of the rows that pass those before it
  bool is_in_bitmap = false;  // the plan's scan of other indexes tests it
  bool is_sifted = false;     // the pass tests it
  bool is_listed = false;     // the listed rows have passed it
  size_t tried = 0;           // sampled rows that reached it
  size_t passed = 0;
};

// What is known of a search's filters so far.
struct Filters {
  std::vector<Filter> each{};  // in the order that they run
  bool can_sample = false;
  bool can_tighten = false;
  bool can_list = false;
  size_t samples = 0;
  double measured_time = 0;               // that they take for a row
  double allowance = 0;                   // of this search's last Step::tighten
  std::optional<double> listed{};         // rows, by other indexes or an earlier search
  std::optional<double> listed_before{};  // for the previous search, which had other values
};

struct SearchCounts {
  size_t passes = 0;
  size_t candidates = 0;
  size_t skipped = 0;  // candidates that were too near to pass, by their upper bounds
  size_t verified = 0;
  size_t found = 0;          // verified rows that passed every condition
  size_t last_found_at = 0;  // candidates
};

// How far a search of the index has come.
struct Progress {
  bool can_use_index = true;
  SearchCounts counts{};
  size_t sifted_at = 0;  // candidates, when the passes' restriction last changed
  bool pass_is_next = false;
  std::optional<double> kept{};  // rows, by the last pass's sieve
  double undecided_share = 0;    // of the rows, those whose bounds do not rule them out; if sampled
};

struct SearchPolicy {
  Decision decide(const Filters& filters, const Progress& progress) const;

  // Whether a running search should call decide() now, and whether it should sample its bounds
  // first.
  static bool is_due_for_review(const Progress& progress);
  bool should_sample_bounds(const Progress& progress) const;
  // How many more candidates the search is likely to take.
  size_t expected_candidates(const Filters& filters, const Progress& progress) const;

  // Whether a search for any one row that passes the filters should go on, or read the table.
  bool is_worth_witness_search(const SearchCounts& counts) const;

  // The size of a survey's shortlist, after one of `last` rows or else 0; and whether a survey of
  // so many rows is worth repeating for that.
  size_t shortlist_size(size_t last) const;
  static bool is_worth_surveying(size_t shortlist, size_t rows);
  // The rows that a sort without the index should keep; 0 for all.
  size_t sort_bound() const;

  // Past so many rows, a list of them takes longer to fetch than the table does to read.
  double most_listed_rows() const {
    return model.time_from_table(0) / model.time_from_listed_rows(1, 0);
  }

  // For the planner: whether the table is read sooner than a search of its index would start.
  bool is_too_small_to_search() const;
  // The rows to sample in order to tell whether a threshold fills a LIMIT sooner from the table.
  static size_t threshold_samples(double table_rows, double wanted);
  // The seconds to read so many keys of a join and find their rows, if that spares more.
  std::optional<double> time_for_join_keys(double keys, double joined_rows, bool are_sifted) const;
  // Whether a search for each of a join's outer rows beats PostgreSQL's plan, which filters the
  // table once, or `listed` rows of it, and computes each pair's distance.
  bool searches_beat_pairs(const Filters& filters, double outer_rows, double listed) const;
  // For a table function: whether searches of these seconds each beat a join of those seconds.
  static bool searches_beat_join(double each, size_t queries, double join_time);

  SearchModel model{};
  double wanted = 0;         // rows that the LIMIT needs; 0 if that is not known
  bool has_limit = false;    // known or not
  double join_key_time = 0;  // the planner's time_for_join_keys(), or 0
  ForcedWay forced = ForcedWay::none;
};

}  // namespace pgexact::cost
