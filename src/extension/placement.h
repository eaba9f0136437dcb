// The one place that chooses between the backend and the worker, and counts what happened.
#pragma once

#include <functional>
#include <optional>

#include "core/stopwatch.h"
#include "extension/shared_state.h"
#include "extension/worker_link.h"

namespace pgexact {

// Lives for one call of an operation.
class Placement {
 public:
  explicit Placement(Operation operation) : operation_(operation) {}
  ~Placement();
  Placement(const Placement&) = delete;
  Placement& operator=(const Placement&) = delete;

  // A connection if the next piece of work should go to the worker, or else null. `faster` is
  // asked under pgexact.offload = auto. The connection lasts until fall_back() or release().
  WorkerLink* choose(const std::function<bool(const Costs&)>& faster);

  // The worker could not do the work. Raises 55000 under pgexact.offload = required; otherwise
  // the rest of this call stays in the backend.
  void fall_back(const std::string& reason);

  // Lets the backend's other calls use the connection.
  void release();

  // Adds the time until the result is dropped to the backend's or the worker's account.
  class Timer {
   public:
    explicit Timer(std::atomic<uint64_t>& account) : account_(account) {}
    ~Timer() { account_ += static_cast<uint64_t>(stopwatch_.seconds() * 1e9); }
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;

   private:
    std::atomic<uint64_t>& account_;
    Stopwatch stopwatch_;
  };
  Timer time_backend() const { return Timer(counters(operation_).local_ns); }
  Timer time_worker() const { return Timer(counters(operation_).offloaded_ns); }

 private:
  Operation operation_;
  std::optional<WorkerLink> link_;
  bool offloaded_ = false;
  bool fell_back_ = false;
};

}  // namespace pgexact
