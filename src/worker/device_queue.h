// Takes turns on a device's replicas, and merges the scans that wait.
//
// A caller that finds the device idle runs its own work at once. Work that arrives meanwhile
// queues, and the first caller in the queue then runs a change, or one pass for all
// the scans that can share one. So a lone client waits for nothing, and merging grows with load.
#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <list>
#include <mutex>

#include "ipc/protocol.h"

namespace pgexact {

// Whether two requests can share a pass.
bool same_segments(const ScanRequest& a, const ScanRequest& b);

class DeviceQueue {
 public:
  static constexpr size_t most_merged = 32;

  struct Answer {
    std::vector<Batch> batches;
    bool led_pass = false;  // true for one scan of each pass
    bool alone = false;     // nothing else was there when it came or when it left
  };

  // Takes up to most_merged requests that can share a pass.
  Answer scan(IndexPart& part, std::span<const ScanRequest> requests);

  // Runs other work on the replicas while no pass is running, perhaps in another thread.
  void change(const std::function<void()>& action);

  void add_counts(ipc::QueueCounts& total);

 private:
  struct Waiter {
    const std::function<void()>* action = nullptr;
    IndexPart* part = nullptr;
    std::span<const ScanRequest> requests{};
    Answer answer{};
    std::exception_ptr failure{};
    bool done = false;
    std::condition_variable wake{};
  };

  // True if the waiter was alone.
  bool wait_turn(Waiter& waiter);
  std::vector<Waiter*> next_turn();
  static void run(std::span<Waiter* const> waiters);

  std::mutex mutex_;
  std::list<Waiter*> queue_;
  ipc::QueueCounts counts_{};
  bool busy_ = false;
  bool changed_last_ = false;  // changes overtake scans only every other turn
};

}  // namespace pgexact
