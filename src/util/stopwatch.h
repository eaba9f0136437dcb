// Elapsed time in seconds. The clock is monotonic, so setting the system's time does not affect it.
// A Stopwatch starts when it is made; assign a new one to restart it.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>

namespace pgexact {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// Since some moment that is the same for all of the host's processes.
inline double monotonic_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

template <class Function>
double best_time(int runs, Function&& function) {
  double best = INFINITY;
  for (int run = 0; run < runs; ++run) {
    const Stopwatch stopwatch;
    function();
    best = std::min(best, stopwatch.seconds());
  }
  return best;
}

}  // namespace pgexact
