// Elapsed time, in seconds.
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
