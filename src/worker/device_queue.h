// A device and the searches waiting for it. Searches of one index part that wait together share a
// pass, and only one call at a time reaches the device's index parts. Thread-safe.
//
// A caller that finds the device idle runs its own work at once. Otherwise it queues, and the first
// in the queue runs one change, or one pass for all the searches that can share it.
#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <list>
#include <mutex>

#include "device/device.h"
#include "ipc/protocol.h"

namespace pgexact {

class DeviceQueue {
 public:
  static constexpr size_t most_merged = 32;

  struct Answer {
    std::vector<Batch> batches;
    bool led_pass = false;  // true for one caller in each pass
    bool alone = false;     // the queue was idle when the search arrived and when it left
  };

  // The device must outlive this.
  explicit DeviceQueue(Device& device) : device_(device) {}

  Device& device() const { return device_; }
  size_t free_bytes() const { return device_.memory().limit() - device_.memory().used(); }

  // Takes up to most_merged requests that can share a pass.
  Answer scan(IndexPart& part, std::span<const ScanRequest> requests);

  // Runs other work on the index parts while no pass is running, perhaps in another thread.
  void change(const std::function<void()>& action);
  // The same, for work that no backend waits for. It is not counted as waiting.
  void change_in_background(const std::function<void()>& action);

  void add_counts(ipc::QueueCounts& total);

 private:
  struct Waiter {
    const std::function<void()>* action = nullptr;
    IndexPart* part = nullptr;
    std::span<const ScanRequest> requests{};
    Answer answer{};
    std::exception_ptr failure{};
    bool done = false;
    bool is_request = true;
    std::condition_variable wake{};
  };

  // True if the waiter was alone.
  bool wait_turn(Waiter& waiter);
  std::vector<Waiter*> next_turn();
  static void run(std::span<Waiter* const> waiters);

  Device& device_;
  std::mutex mutex_;
  std::list<Waiter*> queue_;
  ipc::QueueCounts counts_{};
  bool busy_ = false;
  bool changed_last_ = false;  // changes overtake searches only every other turn
};

}  // namespace pgexact
