// Queries and rows on a device, and steps that compare a range of one with a range of the other.
//
// A step needs nothing from earlier steps, and its result does not depend on the device. So a job
// that fails on one device goes on from the same step on another. A Job is for one thread at a
// time, and its device must outlive it. A spec or a fill past the limits throws std::length_error.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "device/join_device.h"
#include "util/pause.h"
#include "util/thread_pool.h"

namespace pgexact {

inline constexpr size_t max_job_rows = size_t{1} << 24;  // on either side
inline constexpr size_t max_step_queries = size_t{1} << 18;
inline constexpr size_t max_summed_queries = size_t{1} << 20;
inline constexpr size_t max_tile_rows = size_t{1} << 16;
inline constexpr size_t max_tile_bytes = size_t{7} << 19;
inline constexpr size_t max_step_bytes = size_t{16} << 20;  // of a step's result
inline constexpr size_t max_step_matches = max_step_bytes / sizeof(Match);

// Float64 elements past this would overflow a sum.
inline constexpr double max_job_element = 1e150;

enum class Output : uint32_t { neighbours, pairs, distances, similarities };

constexpr bool gives_matches(Output output) { return output <= Output::pairs; }

struct JobSpec {
  Output output;
  Metric metric;
  Shape shape;
  size_t queries;  // the most cells that each side will hold
  size_t rows;

  // Whether screening with integer codes saves more than encoding costs.
  bool coded() const {
    return gives_matches(output) && is_dense(shape.element) && metric != Metric::l1 &&
           std::min(queries, rows) > 8;
  }
  size_t capacity(Side side) const {
    return std::max(side == Side::queries ? queries : rows, shape.most_cells());
  }
  // The work for a pair of cells, in dimensions of dense vectors.
  double pair_work() const;
  // Whether a device takes it. It may have come from another process.
  bool is_valid() const;
  size_t rough_bytes() const { return (queries + rows) * (shape.row_bytes() * 3 / 2 + 96); }
};

// Rows, with a tag each or none. A query and a row with equal tags never match.
struct TaggedRows {
  Rows rows;
  std::span<const int64_t> tags{};
};

// Puts rows after the first `first` of a side, in place of any that were there.
struct Fill {
  Side side = Side::queries;
  size_t first = 0;
  TaggedRows added{};
  Range copied{};  // instead: candidates of a coded job, which replace its queries

  bool empty() const { return added.rows.count == 0 && copied.count == 0; }
};

// Neighbours are each query's k nearest rows at or under its cutoff; pairs are all such rows.
struct Step {
  Range queries{};
  Range rows{};
  size_t k = 0;
  std::span<const double> cutoffs{};  // from the first query of the range
  size_t rows_before = 0;             // how many rows those cutoffs have seen

  // Whether the result is within the limits. True for pairs, whose number is not known beforehand.
  bool result_fits(Output output) const;
};

// Queries and rows are counted from the start of the step's ranges.
struct StepResult {
  bool too_many = false;  // pairs, for one result: try a smaller step
  std::span<const Match> matches{};
  std::span<const float> values{};  // a query's values together; infinite where float overflows
};

// Adds each query of a range to the sum of its group, in order, if that is one of `groups`.
struct GroupSums {
  size_t first_query;
  std::span<const uint32_t> labels;
  Range groups;
  std::span<double> sums;  // row-major, from the first of `groups`
};

class Job {
 public:
  Job(JoinDevice& device, const JobSpec& spec, Pause pause)
      : Job(device, spec, std::move(pause), device.projection_costs()) {}
  Job(JoinDevice& device, const JobSpec& spec, Pause pause, const ProjectionCosts& costs);

  // The first fill sets the centre for all rows and queries.
  void fill(const Fill& fill);
  // The result lasts until the next step.
  StepResult run(const Step& step);
  void add_up(const GroupSums& request);

  const JobSpec& spec() const { return spec_; }
  size_t size(Side side) const { return (side == Side::queries ? queries_ : rows_).count; }
  // The most pairs that a step should compare, so that it ends within a second or so.
  size_t most_pairs() const;
  // How many dimensions it now screens on.
  size_t screened_dims() const { return coding_ ? coding_->dims() : spec_.shape.dims; }

 private:
  struct Set {
    std::unique_ptr<VectorBlock> block;
    size_t count = 0;
    std::vector<int64_t> tags;
    std::vector<double> squared_norms;  // for cosine values
  };
  class Slice;
  struct ProjectionFailed : std::exception {};

  Set& set_of(Side side) { return side == Side::queries ? queries_ : rows_; }
  void copy_queries(Range rows);
  void take_stats(Side side, size_t first, std::span<const CodeStats> stats);
  void consider_projection(const Step& step);
  // Counts a call's pairs, and those that it verified in vain. Any thread may call it.
  bool projection_still_pays(size_t pairs, size_t needless);
  void drop_projection();
  void code_again();
  size_t rows_coded_at_once() const;
  StepResult run_slices(const Step& step);
  StepResult find_matches(const Step& step);
  void compute_values(Range queries, Range rows, float* out);
  void finish_values(std::span<double> sums, size_t query, size_t first_row, float* out) const;
  size_t pairs_per_call() const;

  JoinDevice& device_;
  JobSpec spec_;
  Pause pause_;
  std::optional<Coding> coding_;
  ProjectionCosts costs_;
  double filled_ = 0;  // vectors, so far
  double filled_cells_ = 0;
  double compared_ = 0;            // pairs, so far
  double next_fit_ = 0;            // pairs, before another fit
  std::atomic<double> saved_ = 0;  // by the projection, in screenings of a pair
  Set queries_;
  Set rows_;
  std::vector<CodeStats> query_stats_;
  std::optional<ThreadPool> streams_;
  std::atomic<size_t> first_rows_ = 0;  // for a slice to start with, if its cutoffs are finite
  std::vector<double> slice_sums_;
  std::vector<Match> matches_;
  std::vector<float> values_;
};

}  // namespace pgexact
