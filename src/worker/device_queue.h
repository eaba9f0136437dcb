// Schedules the calls on one device's index parts, so that a small search never waits long. Each
// call runs in its caller's thread. Thread-safe.
//
// - One call has the device at a time. Only brief searches and the end of the last pass run beside
//   it, and never beside a change.
// - Searches of one part that wait together share a pass.
// - A pass that has run for a turn yields if other work is waiting, and resumes later. Work that
//   has not started comes first, for up to one turn between the turns of passes that have yielded.
// - A pass does not yield to searches of its own part that are about as large as its own, since
//   they finish sooner by sharing the next pass.
// - A search whose backend has gone leaves the queue, and a pass ends once all its backends have.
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
    bool led_pass = false;  // true for exactly one caller of each pass, for counting passes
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
  // The same, for work that no backend waits for. It does not count towards the queue's depth.
  void change_in_background(const std::function<void()>& action);
  // Whether a change that will speed up this part's searches may keep the device, after so many
  // seconds. It may for a few turns, if nothing waits but those searches.
  bool may_keep_device(const IndexPart& part, double seconds);
  // Grows the part, once no pass over it is under way.
  void grow(IndexPart& part, size_t slots);

  void add_counts(ipc::QueueCounts& total);

 private:
  // Roughly how much work a search is.
  struct Weight {
    size_t vectors = 0;  // query vectors, plus an equivalent for selecting a large batch
    bool is_sieved = false;
  };

  // One call in the queue: a search if it has requests, or else an action.
  struct Waiter {
    const std::function<void()>* action = nullptr;
    IndexPart* part = nullptr;  // that it searches or grows
    bool counts_as_waiting = true;
    std::span<const ScanRequest> requests{};
    const Pause* pause = nullptr;
    Weight weight{};
    Answer answer{};
    std::exception_ptr failure{};
    bool has_yielded = false;
    bool done = false;
    // Shared, so that it can be notified after the lock is released and the waiter may have gone.
    std::shared_ptr<std::condition_variable> wake = std::make_shared<std::condition_variable>();
  };

  class Pass;
  using Lock = std::unique_lock<std::mutex>;

  std::optional<Answer> scan_if_brief(IndexPart& part, ScanRequest request);
  void end_brief_pass();
  bool is_changing() const { return holder_ != nullptr && holder_->action != nullptr; }
  void serve(Waiter& waiter);
  void wait(Waiter& waiter, Lock& lock);
  static void call_pause(Waiter& waiter);
  bool may_run(const Waiter& waiter) const;
  Waiter* next_waiter() const;
  void hand_over();
  std::vector<Waiter*> take_pass_members(Waiter& leader);
  void count_pass(size_t scans);

  Device& device_;
  const double turn_;
  std::mutex mutex_;
  std::list<Waiter*> queue_;
  Waiter* holder_ = nullptr;                  // the call that has the device
  std::list<const Pass*> passes_;             // that are running or have yielded
  size_t brief_passes_ = 0;                   // that are running, with the pass that is ending
  const Pass* ending_ = nullptr;              // it runs on, but has handed the device over
  std::condition_variable brief_pass_ended_;  // for the next brief one
  uint64_t progress_ = 0;                     // rises while the device works, and stops if it hangs
  double new_work_seconds_ = 0;  // spent on work that had not yielded, since the last that had
  ipc::QueueCounts counts_{};
  bool was_last_an_action_ = false;  // actions overtake searches only every other time
};

}  // namespace pgexact
