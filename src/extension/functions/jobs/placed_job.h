// Compares the rows of two stores, in the worker or in the backend, in steps that fit the device.
//
// All results so far are in the collector, and all rows in the stores. So when the worker fails,
// the backend repeats only the step under way, and reads no input again. The Placement and the
// stores must outlive the job.
#pragma once

#include <optional>

#include "extension/functions/jobs/row_store.h"
#include "extension/offload/placement.h"
#include "ipc/remote_job.h"
#include "jobs/job.h"

namespace pgexact {

// Every pair of a range of queries and a range of rows, as the stores number them.
struct Area {
  Range queries;
  Range rows;
};

// What a job does with the results of its steps. Each query meets its rows in order.
class Collector {
 public:
  virtual ~Collector() = default;

  // How many neighbours a query wants.
  virtual size_t k() const { return 0; }
  // The queries' cutoffs, valid until the next call; empty for a job that computes a matrix.
  virtual std::span<const double> cutoffs(Range /*queries*/) { return {}; }
  // The first row that the cutoffs take into account.
  virtual size_t first_row() const { return 0; }
  virtual void take(const StepResult& result, const Area& area) = 0;
};

class PlacedJob {
 public:
  struct Plan {
    JobSpec whole;         // with the most cells that are worth holding on each side
    size_t least_queries;  // to hold in the backend, or on a crowded device
    size_t rows_expected;  // for each query, over the job's life
    bool streaming;        // more rows are still being read
  };

  PlacedJob(Placement& placement, const Plan& plan, RowStore& queries, RowStore& rows);

  // May return while the worker computes the last step. The area's rows and the collector must stay
  // valid until complete() or the next submit() returns.
  void submit(const Area& area, Collector& collector);
  void complete();
  bool is_complete() const { return areas_.empty(); }

  // Queries are numbered as in their store.
  void add_up(const GroupSums& request);

  size_t query_capacity() const { return spec().queries; }

  std::function<void(const Area&)> on_step;  // after its result is taken

 private:
  const JobSpec& spec() const { return remote_ ? remote_->spec() : least_; }
  void open_remote(ipc::Client& client, JobSpec wanted);
  Job& local();
  template <class Action>
  void attempt(Action&& action);
  std::optional<StepResult> start_step();
  void advance();
  Area cut_next_area();
  size_t reach(Side side, size_t first) const;
  Fill load(const Area& area);
  Fill load(Side side, size_t first);
  void fill(const Fill& rows);

  Placement& placement_;
  JobSpec least_;
  std::array<RowStore*, 2> stores_;
  std::array<Range, 2> held_{};  // by the device
  std::optional<ipc::RemoteJob> remote_;
  std::optional<Job> local_;
  Collector* collector_ = nullptr;
  std::vector<Area> areas_;     // not yet answered, the next one last
  std::vector<Match> matches_;  // of the worker's last step
  bool step_under_way_ = false;
  size_t most_pairs_ = SIZE_MAX;  // while pairs match densely
};

}  // namespace pgexact
