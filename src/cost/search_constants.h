// Every constant of the search model and of the search policy, each with its reason.
//
// Times are in seconds, and are typical figures for a current server with its data cached. No
// result depends on any of them. The bench's section `ways` shows what a change does.
#pragma once

#include <cstddef>

namespace pgexact::cost {

// The time of each step.
inline constexpr double tuple_time = 5e-8;      // a row of a sequential scan; cpu_tuple_cost's unit
inline constexpr double page_time = 3e-7;       // a page of a sequential scan
inline constexpr double fetch_time = 6e-7;      // a candidate's TID and its heap tuple
inline constexpr double sample_time = 1e-6;     // the same for a random row, with its filters
inline constexpr double listing_time = 7e-8;    // a TID that another index lists
inline constexpr double key_time = 1.5e-7;      // a row of a join's other side
inline constexpr double lookup_time = 1.5e-6;   // a key in a b-tree
inline constexpr double survey_time = 2e-7;     // a heap tuple in turn, and bounds on its score
inline constexpr double call_time = 5e-8;       // a call of a distance function
inline constexpr double byte_time = 2e-10;      // a byte of a vector in that call
inline constexpr double detoast_time = 2.5e-6;  // an out-of-line vector that follows the last one
inline constexpr double seek_time = 3e-6;       // added for one that is far from the last one
inline constexpr double reopen_time = 3e-6;  // added by PostgreSQL, which reopens the TOAST table
inline constexpr double search_start_time = 2e-5;  // opening the index and encoding a query
inline constexpr size_t toast_threshold = 2032;    // bytes; a longer vector is stored out of line

// In a table of so many pages or more, a fetch misses every cache, and takes this much longer.
inline constexpr double uncached_pages = 32768;
inline constexpr double uncached_fetch_time = 1e-6;

// A pass still tests every slot's filter values when its sieve keeps nothing.
inline constexpr double least_pass_share = 0.05;
// Rows that a sieve keeps are read out of order, which takes this many times as long.
inline constexpr double sifted_row_factor = 1.5;
// A batch of more candidates than this gains nothing from short codes, so its pass is slower.
inline constexpr double large_batch = 2048;
inline constexpr double large_batch_passes = 2;

// Defaults for when neither the query nor the statistics give a figure.
inline constexpr double usual_limit = 10;
inline constexpr double usual_group_rows = 3;
inline constexpr double unknown_filter_selectivity = 0.1;
inline constexpr double threshold_selectivity = 0.01;  // thresholds seldom keep many rows
// Bounds are loose, so a search verifies this many rows for each that it returns, and a survey this
// many for each of a group's best.
inline constexpr double candidates_per_row = 2;
inline constexpr double contenders_per_row = 1.2;

// The filters are timed on so many rows. A time under the second figure may be the clock's own.
inline constexpr size_t timed_filter_rows = 7;
inline constexpr double least_measured_filter_time = 5e-7;

// Rows that are sampled together, so that their cache misses overlap.
inline constexpr size_t sample_group = 8;
// Sampling may take this share of the time that a wrong choice would lose.
inline constexpr double sampling_share_of_regret = 0.25;
// It may take this share of the search's own time, or so many rows if that is more.
inline constexpr double sampling_share_of_search = 0.05;
inline constexpr double affordable_samples = 128;
// A sampled share is uncertain by so many standard deviations, plus so many rows.
inline constexpr double sample_deviations = 1.5;
inline constexpr double sample_slack = 2;
// So many sampled rows that pass a threshold tell its share well enough for a plan.
inline constexpr double enough_passing_samples = 6;
// After n rows that all failed, a share is as likely to be under ln 2 / n as over it.
inline constexpr double median_unseen_rows = 0.7;

// Reading a join's keys may take this multiple of the planner's estimate, and this share of a pass.
inline constexpr double key_allowance_factor = 2;
inline constexpr double key_allowance_of_pass = 0.5;
// A search with a join's keys is never much worse than one without, so it wins their tie.
inline constexpr double keyed_discount = 0.98;

// A running search is reviewed after so many candidates, since a review costs as much as one.
inline constexpr size_t review_interval = 16;
// It changes its way only to save this much, which covers starting a scan and a sort.
inline constexpr double least_saving = 1e-4;
// The work that it has left is taken to be between these multiples of its work so far. The least
// ends it once it has cost 1.5 times another way; the most guards against a few unlucky candidates.
inline constexpr double least_work_ahead = 1 / 1.5;
inline constexpr double most_work_ahead = 16;
// The multiple when there is no LIMIT to go by.
inline constexpr double unknown_work_ahead = 2;
// Its bounds are sampled once it has verified this many rows in all, and for each that is wanted.
inline constexpr size_t least_verified_for_bound_sample = 256;
inline constexpr double most_verified_per_row = 8;
// That sample has so many slots. Fewer undecided ones than this may be chance.
inline constexpr size_t bound_sample_slots = 64;
inline constexpr size_t least_undecided_slots = 4;

// A batch is sized for a share no lower than this part of the likeliest, since each candidate
// costs.
inline constexpr double least_batch_share = 0.7;
// Past this many expected candidates, a second pass is cheap beside them.
inline constexpr double most_expected_candidates = 32768;

// A scan that looks for one passing row finds it after this share of the table, on average.
inline constexpr double witness_share_of_scan = 0.5;

// A survey's first shortlist. It is large and grows fast, since a second survey costs far more.
inline constexpr double shortlist_per_row = 8;
inline constexpr double least_shortlist = 1024;
inline constexpr size_t shortlist_growth = 16;
// If the next one would hold more than this share of the rows, reading the table is quicker.
inline constexpr double most_shortlist_share = 0.25;

// A sort without the index keeps this multiple of the LIMIT and so many rows more, as the LIMIT may
// be an estimate. With no estimate it keeps what a default work_mem holds easily.
inline constexpr double sort_bound_factor = 2;
inline constexpr double sort_bound_slack = 64;
inline constexpr double unknown_sort_bound = 4096;

// Searches that share a pass, at first. Each prediction that comes true allows this many times
// more.
inline constexpr size_t first_query_group = 16;
inline constexpr size_t query_group_growth = 4;

}  // namespace pgexact::cost
