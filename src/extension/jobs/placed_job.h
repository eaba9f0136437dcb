// One block of queries against a stream of tiles, in the worker or in the backend.
//
// All results so far are in the collector, and a tile stays in the backend's memory until its step
// is answered. So when the worker fails, the backend repeats only that step, and reads no input
// again.
#pragma once

#include <optional>

#include "core/job.h"
#include "extension/jobs/collector.h"
#include "extension/placement.h"
#include "ipc/remote_job.h"

namespace pgexact {

class PlacedJob {
 public:
  // The spec's tile_rows is set from the first tile, which no later one may exceed.
  PlacedJob(Placement& placement, const JobSpec& spec, const TaggedRows& queries,
            Collector& collector)
      : placement_(placement), spec_(spec), queries_(queries), collector_(collector) {}

  // The tile must stay unchanged until the next call returns: while `more` follow, the worker
  // computes as the caller reads. With no more, returns when the collector has everything.
  void add_tile(const TaggedRows& tile, bool more);

  size_t rows_done() const {
    return rows_before_ + (next_query_ == spec_.queries ? tile_.rows.count : 0);
  }

 private:
  void place(bool streaming);
  Step next_step(bool with_tile) const;
  void complete_tile();
  StepResult run_locally();
  template <class Action>
  bool in_worker(Action&& action);

  Placement& placement_;
  JobSpec spec_;
  TaggedRows queries_;
  Collector& collector_;
  std::optional<ipc::RemoteJob> remote_;
  std::optional<Job> local_;
  TaggedRows tile_;
  size_t rows_before_ = 0;
  size_t next_query_ = 0;  // the first that the tile has not answered
  bool tile_is_local_ = false;
};

}  // namespace pgexact
