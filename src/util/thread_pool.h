// Runs the steps of a loop on a fixed set of threads, in any order. Steps must not call PostgreSQL,
// so a backend uses only a pool of one. No run() may be under way when the pool is destroyed.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "util/host_limits.h"
#include "util/turn.h"

namespace pgexact {

class ThreadPool {
 public:
  // The caller counts as one of the threads, so a pool of one starts none.
  explicit ThreadPool(size_t threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  size_t size() const { return helpers_.size() + 1; }

  // Calls step(0) to step(count - 1) and waits for them; rethrows an exception from any.
  // Several threads may call this at once; the helpers take steps from their loops in turn.
  void run(size_t count, const std::function<void(size_t)>& step);
  // The same for steps of under a millisecond, which threads in run_in_turns() take between theirs.
  void run_urgently(size_t count, const std::function<void(size_t)>& step);
  // For each of so many threads, calls step(thread) until it returns false. When the turn is over,
  // the threads stop between steps, and the caller yields.
  void run_in_turns(size_t threads, Turn& turn, const std::function<bool(size_t)>& step);

  // Wakes the helpers for a loop that will begin within half a millisecond, and keeps them awake.
  // In a virtual machine, waking them takes a good part of a search.
  void expect_loop();

 private:
  struct Loop {
    const std::function<void(size_t)>& step;
    size_t count;
    bool is_urgent = false;
    size_t started = 0;
    std::atomic<size_t> finished = 0;
    std::exception_ptr failure{};
  };

  void run(Loop& loop);
  void take_step(Loop& loop, std::unique_lock<std::mutex>& lock);
  void take_urgent_step();
  void help();

  std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::condition_variable loop_finished_;
  std::list<Loop*> open_;  // loops with steps not yet started
  // These change only under the lock. Threads that poll read them without it.
  std::atomic<size_t> open_loops_ = 0;
  std::atomic<size_t> urgent_loops_ = 0;
  std::atomic<double> awake_until_ = 0;
  bool must_wake_others_ = false;
  bool stopping_ = false;
  std::vector<std::thread> helpers_;
};

}  // namespace pgexact
