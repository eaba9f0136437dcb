// Waits that poll before they sleep, for hand-overs between threads that take microseconds. A
// thread that polls gives its core to any other that is ready.
#pragma once

#include <mutex>
#include <thread>

#include "util/stopwatch.h"

namespace pgexact {

// In seconds: about what it takes to wake a thread on an idle core of a virtual machine.
inline constexpr double waking_time = 100e-6;

// Returns whether the condition was met in time.
template <class Condition>
bool poll_for(const Condition& is_met, double seconds = waking_time) {
  if (is_met()) return true;
  for (const Stopwatch polling; polling.seconds() < seconds; std::this_thread::yield()) {
    if (is_met()) return true;
  }
  return false;
}

// For a lock that many threads want at once. If they slept, they would wake each other in a chain.
inline void lock_eagerly(std::unique_lock<std::mutex>& lock) {
  if (!poll_for([&] { return lock.try_lock(); })) lock.lock();
}

}  // namespace pgexact
