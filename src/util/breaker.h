// A circuit breaker that processes can share: a few atomics, and no lock.
//
// It opens after some failures in a row. While it is open, one caller now and then is let through
// as a probe, and any success closes it.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace pgexact {

class Breaker {
 public:
  static constexpr uint32_t failures_to_open = 3;

  bool is_open() const { return failures() >= failures_to_open; }
  uint32_t failures() const { return failures_.load(std::memory_order_relaxed); }

  // For an open breaker: whether this caller is the probe. Times are in seconds.
  bool take_probe(double now) {
    double due = next_probe_;
    return now >= due && next_probe_.compare_exchange_strong(due, now + rest());
  }

  void note_failure(double now) {
    ++failures_;
    next_probe_ = now + rest();
  }

  void note_success() {
    if (failures() != 0) failures_ = 0;
  }

 private:
  double rest() const { return std::min(0.25 * failures(), 30.0); }

  std::atomic<uint32_t> failures_{0};
  std::atomic<double> next_probe_{0};
  static_assert(std::atomic<double>::is_always_lock_free);
};

}  // namespace pgexact
