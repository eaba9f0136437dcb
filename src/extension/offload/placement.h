// The one place that chooses between the backend and the worker, and counts what happened.
//
// A Placement lives for one call of an operation, and adds to the shared counters when it is
// destroyed. After one fallback, the rest of that call stays in the backend.
#pragma once

#include <functional>
#include <optional>

#include "extension/offload/shared_state.h"
#include "extension/offload/worker_link.h"
#include "util/stopwatch.h"

namespace pgexact {

// Estimated seconds for one pass over an index: in the worker if that is ready and faster,
// otherwise in this backend. A survey is always made here, and visits the rows too.
double expected_pass_time(size_t pages, double rows, bool is_survey = false);

// The same for reading so many rows and joining these queries with them.
double expected_join_time(size_t queries, double rows, size_t dims);

// How many parallel workers may help this backend to feed a job, which may go to the worker.
size_t most_job_helpers();

// For a call that is too small to have a choice.
void count_local_call(Operation operation, double seconds);

class Placement {
 public:
  explicit Placement(Operation operation) : operation_(operation) {}
  ~Placement();
  Placement(const Placement&) = delete;
  Placement& operator=(const Placement&) = delete;

  // A connection if the next piece of work should go to the worker, or else null. `faster` is
  // asked under pgexact.offload = auto. Work that is meant for a worker that does not run starts
  // it, and waits for it only under pgexact.offload = required. The connection lasts until
  // fall_back() or release().
  WorkerLink* choose(const std::function<bool(const Costs&)>& faster);

  // Records that the worker could not do the work. Raises 55000 under pgexact.offload = required.
  void fall_back(const ipc::ConnectionError& error);

  // Lets the backend's other calls use the connection.
  void release();

  // Why the latest piece of work ran where it did.
  Reason reason() const { return reason_; }
  // For work that had no choice, or that another call did for this one.
  void set_reason(Reason reason) { reason_ = reason; }

  // Adds its own lifetime to the backend's or the worker's seconds.
  class Timer {
   public:
    explicit Timer(double& account) : account_(account) {}
    ~Timer() { account_ += stopwatch_.seconds(); }
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;

   private:
    double& account_;
    Stopwatch stopwatch_;
  };
  Timer time_backend() { return Timer(backend_seconds_); }
  Timer time_worker() { return Timer(worker_seconds_); }
  double worker_seconds() const { return worker_seconds_; }

  // Of the passes that it placed.
  ShortCodeCounts short_codes;
  size_t parallel_workers = 0;
  size_t recent_slots = 0;

 private:
  Reason decide(const WorkerInfo& worker, const std::function<bool(const Costs&)>& faster) const;
  void note_fallback() const;
  void drop_link();

  Operation operation_;
  std::optional<WorkerLink> link_;
  Reason reason_ = Reason::nothing_to_compute;
  double backend_seconds_ = 0;
  double worker_seconds_ = 0;
};

}  // namespace pgexact
