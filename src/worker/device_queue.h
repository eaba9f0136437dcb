// A device and the work that waits for it. Only one call at a time runs on the device's index
// parts. Thread-safe.
//
// - Searches of one part that wait together share a pass.
// - A pass that has had its turn yields to whatever is waiting, and goes on later. New work comes
//   first, for up to a turn between the turns of the passes that have yielded.
// - A pass does not yield to searches of its own part that are about as large as its own. They do
//   better to share the next pass.
// - A search whose caller has gone leaves the queue, and a pass ends once all of its callers have.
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
  // In seconds. A search waits for two turns at worst, and each may overrun by a piece of work.
  static constexpr double usual_turn = 0.004;

  struct Answer {
    std::vector<Batch> batches;
    bool led_pass = false;  // true for one caller in each pass
    bool alone = false;     // the queue was idle when the search arrived and when it left
  };

  // The device must outlive this.
  explicit DeviceQueue(Device& device, double turn = usual_turn) : device_(device), turn_(turn) {}

  Device& device() const { return device_; }
  size_t free_bytes() const { return device_.memory().limit() - device_.memory().used(); }

  // Takes up to most_merged requests that can share a pass, whose queries have so many tokens each.
  // `pause` is called now and then while the device makes progress, under the queue's lock. What it
  // throws is thrown here.
  Answer scan(IndexPart& part, std::span<const ScanRequest> requests, size_t tokens,
              const Pause& pause);

  // Runs brief work on the index parts, between passes or their turns. It must not grow a part.
  void change(const std::function<void()>& action);
  // The same, for work that no backend waits for. It is not counted as waiting.
  void change_in_background(const std::function<void()>& action);
  // Waits until no pass over the part is under way.
  void grow(IndexPart& part, size_t slots);

  void add_counts(ipc::QueueCounts& total);

 private:
  // Roughly how much work a search is.
  struct Weight {
    size_t vectors = 0;  // of its queries, and some more for a large batch
    bool is_sieved = false;
  };

  struct Waiter {
    const std::function<void()>* action = nullptr;
    IndexPart* part = nullptr;
    bool is_request = true;
    std::span<const ScanRequest> requests{};
    const Pause* pause = nullptr;
    Weight weight{};
    Answer answer{};
    std::exception_ptr failure{};
    bool has_yielded = false;
    bool done = false;
    std::condition_variable wake{};
  };

  class Pass;
  using Lock = std::unique_lock<std::mutex>;

  void serve(Waiter& waiter);
  void wait(Waiter& waiter, Lock& lock);
  static void ask_caller(Waiter& waiter);
  bool may_run(const Waiter& waiter) const;
  Waiter* next_waiter() const;
  void hand_over();
  std::vector<Waiter*> gather(Waiter& leader);

  Device& device_;
  const double turn_;
  std::mutex mutex_;
  std::list<Waiter*> queue_;
  Waiter* holder_ = nullptr;       // of the device
  std::list<const Pass*> passes_;  // that are under way
  uint64_t progress_ = 0;          // rises while the device works
  double new_work_seconds_ = 0;    // since a pass yielded, or ended after that
  ipc::QueueCounts counts_{};
  bool changed_last_ = false;  // changes overtake searches only every other turn
};

}  // namespace pgexact
