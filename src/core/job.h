// A set of queries on a device, compared with candidates that arrive a tile at a time.
//
// A step needs nothing from earlier steps but the queries, and its result does not depend on the
// device. So a job that fails on one device goes on from the same step on another.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/device.h"
#include "core/top_k.h"

namespace pgexact {

inline constexpr size_t max_job_queries = size_t{1} << 18;
inline constexpr size_t max_tile_rows = size_t{1} << 16;
inline constexpr size_t max_tile_bytes = size_t{4} << 20;
inline constexpr size_t max_step_bytes = size_t{16} << 20;  // of a step's result

// Float64 elements past this would overflow a sum.
inline constexpr double max_job_element = 1e150;

enum class Output : uint32_t { neighbours, distances, similarities };

struct JobSpec {
  Output output;
  Metric metric;
  Shape shape;
  size_t queries;
  size_t tile_rows;  // the most that a tile will hold

  // Whether integer codes pay for their making.
  bool coded() const { return output == Output::neighbours && metric != Metric::l1 && queries > 8; }
};

// Rows, with a tag each or none. A query and a candidate with equal tags are never neighbours.
struct TaggedRows {
  Rows rows;
  std::span<const int64_t> tags{};
};

struct Step {
  TaggedRows tile;  // no rows: the tile of the step before
  size_t first_query = 0;
  // For neighbours: the k nearest rows of the tile at or under each query's cutoff.
  size_t k = 0;
  std::span<const double> cutoffs{};  // from query 0
  size_t rows_before = 0;             // how many rows those cutoffs have seen
};

// Covers queries from the step's first up to `end_query`: as many as fit max_step_bytes.
struct StepResult {
  size_t end_query = 0;
  std::span<const Match> matches{};
  std::span<const float> values{};  // a query's values together; infinite where float overflows
};

// Called between slices of work, a few milliseconds apart. It throws to abandon the job.
using Pause = std::function<void()>;

class Job {
 public:
  Job(Device& device, const JobSpec& spec, Pause pause);

  // All the spec's queries must be added before the first step.
  void add_queries(const TaggedRows& queries);

  // The result lasts until the next step.
  StepResult run(const Step& step);

  const JobSpec& spec() const { return spec_; }
  size_t queries_added() const { return queries_.count; }
  size_t tile_rows() const { return tile_.count; }

 private:
  struct Set {
    std::unique_ptr<VectorBlock> block;
    size_t count = 0;
    std::vector<CodeStats> stats;
    std::vector<int64_t> tags;
    std::vector<double> squared_norms;  // for cosine values
  };

  void append(Set& set, const TaggedRows& added);
  void set_tile(const TaggedRows& tile);
  void find_neighbours(const Step& step, Range queries);
  bool match(Range queries, Range rows, std::span<const double> cutoffs);
  void compute_values(Range queries, float* out);
  float value_from(double sum, size_t query, size_t row) const;

  Device& device_;
  JobSpec spec_;
  Pause pause_;
  std::optional<Frame> frame_;
  Set queries_;
  Set tile_;
  std::vector<QueryTerms> terms_;
  std::vector<Match> slice_matches_;
  std::vector<double> slice_sums_;
  std::vector<Match> matches_;
  std::vector<float> values_;
};

}  // namespace pgexact
