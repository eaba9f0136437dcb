#include "util/thread_pool.h"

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
