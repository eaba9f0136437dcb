#include "util/thread_pool.h"

#include <numeric>

namespace pgexact {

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
  if (helpers_.empty() || count <= 1) {
    for (size_t i = 0; i < count; ++i) step(i);
    return;
  }
  Loop loop{step, count};
  std::unique_lock lock(mutex_);
  open_.push_back(&loop);
  work_arrived_.notify_all();
  while (loop.started < count) take_step(loop, lock);
  loop_finished_.wait(lock, [&] { return loop.finished == count; });
  if (loop.failure) std::rethrow_exception(loop.failure);
}

void ThreadPool::run_in_turns(size_t threads, Turn& turn, const std::function<bool(size_t)>& step) {
  std::vector<size_t> busy(threads);
  std::iota(busy.begin(), busy.end(), 0);
  while (true) {
    run(busy.size(), [&](size_t i) {
      // Every turn takes at least one step.
      for (bool is_due = i == 0; is_due || !turn.is_over(); is_due = false) {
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
  if (loop.started == loop.count) open_.remove(&loop);
  lock.unlock();
  std::exception_ptr failure;
  try {
    loop.step(index);
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  if (failure) loop.failure = failure;
  if (++loop.finished == loop.count) loop_finished_.notify_all();
}

void ThreadPool::help() {
  std::unique_lock lock(mutex_);
  while (true) {
    work_arrived_.wait(lock, [&] { return stopping_ || !open_.empty(); });
    if (stopping_) return;
    open_.splice(open_.end(), open_, open_.begin());
    take_step(*open_.back(), lock);
  }
}

}  // namespace pgexact
