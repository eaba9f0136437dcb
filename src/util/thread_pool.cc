#include "util/thread_pool.h"

#include <algorithm>
#include <numeric>

#include "util/stopwatch.h"

namespace pgexact {
namespace {

constexpr double expected_within = 500e-6;  // seconds
// About what it takes to wake a thread on an idle core of a virtual machine.
constexpr double longest_poll = 100e-6;

// Returns whether the condition was met in time. Meanwhile any other thread may have the core.
template <class Condition>
bool poll_for(const Condition& is_met) {
  if (is_met()) return true;
  for (const Stopwatch polling; polling.seconds() < longest_poll; std::this_thread::yield()) {
    if (is_met()) return true;
  }
  return false;
}

// All the helpers want the lock at once. If they slept, they would wake each other in a chain.
void lock_eagerly(std::unique_lock<std::mutex>& lock) {
  if (!poll_for([&] { return lock.try_lock(); })) lock.lock();
}

}  // namespace

ThreadPool::ThreadPool(size_t threads) {
  for (size_t i = 1; i < threads; ++i) helpers_.emplace_back([this] { help(); });
}

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  work_arrived_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::run(size_t count, const std::function<void(size_t)>& step) {
  Loop loop{step, count};
  run(loop);
}

void ThreadPool::run_urgently(size_t count, const std::function<void(size_t)>& step) {
  Loop loop{step, count, true};
  run(loop);
}

void ThreadPool::run(Loop& loop) {
  if (helpers_.empty() || loop.count <= 1) {
    for (size_t i = 0; i < loop.count; ++i) loop.step(i);
    return;
  }
  std::unique_lock lock(mutex_);
  open_.push_back(&loop);
  ++open_loops_;
  if (loop.is_urgent) {
    ++urgent_loops_;
  } else {
    awake_until_ = 0;
  }
  work_arrived_.notify_all();
  while (loop.started < loop.count) take_step(loop, lock);
  const auto has_ended = [&] { return loop.finished == loop.count; };
  if (!has_ended()) {
    lock.unlock();
    poll_for(has_ended);
    lock_eagerly(lock);
    loop_finished_.wait(lock, has_ended);
  }
  if (loop.failure) std::rethrow_exception(loop.failure);
}

void ThreadPool::expect_loop() {
  {
    const std::lock_guard lock(mutex_);
    awake_until_ = monotonic_seconds() + expected_within;
    must_wake_others_ = true;
  }
  work_arrived_.notify_one();
}

void ThreadPool::run_in_turns(size_t threads, Turn& turn, const std::function<bool(size_t)>& step) {
  std::vector<size_t> busy(threads);
  std::iota(busy.begin(), busy.end(), 0);
  while (true) {
    run(busy.size(), [&](size_t i) {
      // Every turn takes at least one step.
      for (bool is_due = i == 0; is_due || !turn.is_over(); is_due = false) {
        if (urgent_loops_ > 0) take_urgent_step();
        if (step(busy[i])) continue;
        busy[i] = SIZE_MAX;
        break;
      }
    });
    std::erase(busy, SIZE_MAX);
    if (busy.empty()) return;
    turn.yield_if_over();
  }
}

void ThreadPool::take_step(Loop& loop, std::unique_lock<std::mutex>& lock) {
  const size_t index = loop.started++;
  if (loop.started == loop.count) {
    open_.remove(&loop);
    --open_loops_;
    urgent_loops_ -= loop.is_urgent ? 1 : 0;
  }
  lock.unlock();
  std::exception_ptr failure;
  try {
    loop.step(index);
  } catch (...) {
    failure = std::current_exception();
  }
  lock_eagerly(lock);
  if (failure) loop.failure = failure;
  if (++loop.finished == loop.count) loop_finished_.notify_all();
}

void ThreadPool::take_urgent_step() {
  std::unique_lock lock(mutex_, std::defer_lock);
  lock_eagerly(lock);
  const auto urgent = std::ranges::find_if(open_, &Loop::is_urgent);
  if (urgent != open_.end()) take_step(**urgent, lock);
}

void ThreadPool::help() {
  const auto is_expecting = [&] { return monotonic_seconds() < awake_until_; };
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    if (!open_.empty()) {
      open_.splice(open_.end(), open_, open_.begin());
      take_step(*open_.back(), lock);
    } else if (is_expecting()) {
      const bool wakes_others = std::exchange(must_wake_others_, false);
      lock.unlock();
      if (wakes_others) work_arrived_.notify_all();
      while (open_loops_ == 0 && is_expecting()) std::this_thread::yield();
      lock_eagerly(lock);
    } else {
      work_arrived_.wait(lock);
    }
  }
}

}  // namespace pgexact
