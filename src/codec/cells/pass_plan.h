// Plans a pass over ordered rows: which blocks each request must read, and which requests share
// them.
//
// A request's plan covers each row of the pass's ranges once, except rows that its sieve is sure to
// reject. Planning reads only the runs' directories, and for one tenant takes logarithmic time.
#pragma once

#include "codec/cells/cell_run.h"

namespace pgexact {

// A shorter range is read in full, in the order of its slots. Rotating a query for it would take
// longer.
inline constexpr size_t least_ordered_slots = 1024;

// Rows of one of the pass's ranges. A run's blocks may hold rows of other ranges too.
struct Piece {
  // Values of `source` that are not the number of a run.
  static constexpr size_t unordered = SIZE_MAX - 1;
  static constexpr size_t all_slots = SIZE_MAX;

  size_t source;
  size_t range;
  Range units;  // blocks of the run, places in the list of unordered slots, or slots

  bool is_in_run() const { return source < unordered; }
  size_t rows() const { return units.count * (is_in_run() ? block_lanes : 1); }
};

// What a request with a sieve must do for each row of a piece.
enum class RowCheck {
  none,   // the sieve keeps them all, and the plan has counted them
  count,  // the same, but some are stale or of another range, so the pass must count the others
  sieve
};

struct RequestPlan {
  struct Step : Piece {
    RowCheck check;
  };

  // Lengthens the last step instead, if this one follows on from it.
  void add(const Step& step);

  std::vector<Step> steps{};
  size_t rows = 0;
  size_t sieved_rows = 0;   // of those, the ones in runs that need RowCheck::sieve
  size_t counted_rows = 0;  // that the sieve keeps, in steps with RowCheck::none
};

RequestPlan plan_request(const OrderedRows& index, std::span<const Range> ranges,
                         const Sieve& sieve);

// What a thread takes at a time. Its masks have a bit for each request.
struct PassTask : Piece {
  // Some of a run's blocks, and the requests that visit them.
  struct Part {
    Range blocks;
    uint32_t requests;
  };

  uint32_t requests;
  uint32_t counting;
  uint32_t sieving;
  // If there are any, the task has only these, and its units are ignored.
  std::vector<Part> parts{};
};

size_t blocks_per_task(size_t rows_of_pass);

// Takes a plan for each of up to 32 requests, or null to leave one out. The tasks are in a
// scattered order, so that the first few are a fair sample.
std::vector<PassTask> plan_tasks(std::span<const RequestPlan* const> plans);

}  // namespace pgexact
